// A made-up market. It only writes records, and knows nothing of who sorts or filters them.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';

const PRICES = {
  FX: { EURUSD: 1.1712, GBPUSD: 1.3432, USDJPY: 147.35, AUDUSD: 0.6581, USDCHF: 0.7964, EURGBP: 0.8719 },
  Rates: { UST2Y: 99.86, UST10Y: 101.12, BUND10Y: 128.54, GILT10Y: 90.71, JGB10Y: 135.92 },
  Equities: { ACME: 254.63, GLOBEX: 517.95, INITECH: 86.58, HOOLI: 243.1, UMBRELLA: 44.72 },
  Metals: { GOLD: 3858.4, SILVER: 46.64, COPPER: 4.856, PLATINUM: 1584.7 },
};
const INSTRUMENTS = Object.entries(PRICES).flatMap(([desk, prices]) =>
  Object.entries(prices).map(([symbol, price]) => ({ desk, symbol, price })),
);
const TRADERS = ['Abara', 'Berg', 'Chen', 'Diaz', 'Evans', 'Fujita', 'Gupta', 'Haddad', 'Ivanov', 'Jones'];
const TICK_MS = 10;
const BATCH = 1000;

const pick = (items) => items[randomInt(items.length)];
const near = (price, spread) => Number((price * (1 + spread * (Math.random() - 0.5))).toPrecision(6));

/** Most orders are small, and a few are very large. */
const newSize = () => 100 * Math.ceil(50 / (Math.random() + 1e-5) ** 0.7);

function newOrder(size) {
  const { desk, symbol, price } = pick(INSTRUMENTS);
  const terms = { side: pick(['buy', 'sell']), size, price: near(price, 0.02) };
  return { desk, symbol, trader: pick(TRADERS), ...terms, filled: 0, status: 'new', time: Date.now() };
}

/** Resolves once all orders are written, and then changes `perSecond` of them each second. */
export async function startFeed({ records }, count, perSecond) {
  const orders = Array.from({ length: count }, () => newOrder(newSize()));
  const largestFirst = [...orders.keys()].sort((a, b) => orders[b].size - orders[a].size);
  // The large orders change most often.
  const pickOrder = () => largestFirst[randomInt(randomInt(4) === 0 ? Math.ceil(count / 40) : count)];
  const nameOf = (index) => `orders/${String(index + 1).padStart(6, '0')}`;
  for (let start = 0; start < count; start += BATCH) {
    await Promise.all(orders.slice(start, start + BATCH).map((order, at) => records.set(nameOf(start + at), order)));
  }

  /** Moves an order's price or fills a part of it. Now and then a filled order makes way for a new one. */
  async function change(index) {
    const order = orders[index];
    if (!order) return;
    const { price, size, filled, status } = order;
    let changes = { price: near(price, 0.0004) };
    if (status === 'filled') {
      changes = newOrder(size);
    } else if (randomInt(3) === 0) {
      const more = Math.min(size, filled + 100 * randomInt(1, Math.ceil(size / 200)));
      changes = { filled: more, status: more === size ? 'filled' : 'partial' };
    }
    Object.assign(order, changes, { time: Date.now() });
    const sets = [...Object.keys(changes), 'time'].map((path) => ({ op: 'set', path, value: order[path] }));
    try {
      await records.patch(nameOf(index), [{ op: 'test', path: 'status', value: status }, ...sets]);
    } catch (error) {
      if (error.code !== 'CONFLICT') throw error;
      // A user has cancelled it.
      orders[index] = undefined;
    }
  }

  async function run() {
    for (;;) {
      const began = performance.now();
      let sent = 0;
      for (let elapsedMs = 0; elapsedMs < 1000;) {
        await sleep(TICK_MS);
        elapsedMs = performance.now() - began;
        const due = Math.floor((Math.min(elapsedMs, 1000) * perSecond) / 1000) - sent;
        await Promise.all(Array.from({ length: due }, () => change(pickOrder())));
        sent += due;
      }
      await records.set('feed', { perSecond: Math.round((1000 * sent) / (performance.now() - began)) });
    }
  }
  void run();
}
