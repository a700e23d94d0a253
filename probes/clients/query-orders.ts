// The records, windows and writes of the query workloads, which are the same for Millrace and for Zero.

export const WINDOWS = 1000;
export const LIMIT = 50;
const MAX = 1_000_000;

export interface Order {
  readonly desk: string;
  readonly symbol: string;
  readonly side: string;
  readonly status: string;
  readonly trader: string;
  readonly time: number;
  readonly price: number;
  readonly size: number;
}

/** One of 1,000 different windows. All are sorted by price, descending. */
export interface WindowSpec {
  readonly desk?: string;
  readonly minSize?: number;
  readonly maxPrice?: number;
  readonly offset?: number;
}

export const WINDOW_KINDS = {
  desks: (index: number): WindowSpec => ({ desk: `desk-${index}` }),
  prices: (index: number): WindowSpec => ({ maxPrice: ((index + 1) * MAX) / WINDOWS / 100 }),
  sizes: (index: number): WindowSpec => ({ minSize: (index * MAX) / WINDOWS }),
  offsets: (index: number): WindowSpec => ({ offset: 100 * index }),
};
export type WindowKind = keyof typeof WINDOW_KINDS;

let state = 6020;

/** A whole number below `limit`, from a fixed sequence. */
export function below(limit: number): number {
  state = (state * 48_271) % (2 ** 31 - 1);
  return state % limit;
}

/** What each write changes. The order moves to anywhere in both ranges. */
export function nextChange(): Pick<Order, 'price' | 'size'> {
  return { price: below(MAX) / 100, size: below(MAX) };
}

export function nextOrder(index: number): Order {
  return {
    desk: `desk-${index % WINDOWS}`,
    symbol: `SYM${below(500)}`,
    side: below(2) === 0 ? 'buy' : 'sell',
    status: 'open',
    trader: `trader-${below(5000)}`,
    time: 1_700_000_000_000 + index,
    ...nextChange(),
  };
}

/** The prices that each window should show, found by sorting all orders. */
export function expectedPrices(orders: readonly Order[], specs: readonly WindowSpec[]): number[][] {
  const sorted = orders.toSorted((a, b) => b.price - a.price);
  const byDesk = new Map<string, Order[]>();
  for (const order of sorted) (byDesk.get(order.desk) ?? byDesk.set(order.desk, []).get(order.desk)!).push(order);
  return specs.map(({ desk, minSize = 0, maxPrice = Infinity, offset = 0 }) => {
    const candidates = desk === undefined ? sorted : byDesk.get(desk)!;
    const prices: number[] = [];
    for (let index = offset; index < candidates.length && prices.length < LIMIT; index++) {
      const { price, size } = candidates[index]!;
      if (size >= minSize && price <= maxPrice) prices.push(price);
    }
    return prices;
  });
}
