// The load of the query workloads. Its argument is the node's port. A round's detail is one of `ROUNDS`, with its
// argument after a colon.
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import type { Client, Query, QueryHandle } from 'millrace/client';
import { entryPointIn } from '../servers/builds.ts';
import { below, expectedPrices, LIMIT, nextChange, nextOrder, WINDOW_KINDS } from './query-orders.ts';
import type { Order, WindowKind, WindowSpec } from './query-orders.ts';
import { serveRounds } from './serve-rounds.ts';
import type { Tally } from './tally.ts';

const SELECTOR = 'orders/*';
const QUERIES_PER_CONNECTION = 100;
const IN_FLIGHT = 1000;
const PER_SECOND = 5000;
/** Longer than a window ever rests, so that a round includes all the work that it has caused. */
const QUIET_MS = 1100;

const library = entryPointIn(process.env['BENCH_BUILD']!, './client');
const { createClient } = (await import(library)) as typeof import('millrace/client');

async function connect(): Promise<Client> {
  const client = createClient(`ws://127.0.0.1:${process.argv[2]}`);
  client.on('error', console.error);
  await client.ready;
  return client;
}

const writer = await connect();
const readers = await Promise.all(Array.from({ length: 10 }, connect));
const orders: Order[] = [];
let windows: { readonly spec: WindowSpec; readonly handle: QueryHandle<Order> }[] = [];
let noticedAt = 0;

function queryOf({ desk, minSize, maxPrice, offset }: WindowSpec): Query<Order> {
  const where = {
    ...(desk === undefined ? {} : { desk }),
    ...(minSize === undefined ? {} : { size: { $gte: minSize } }),
    ...(maxPrice === undefined ? {} : { price: { $lte: maxPrice } }),
  };
  return { where, orderBy: [['price', 'desc']], offset, limit: LIMIT };
}

function change(): Promise<number> {
  const index = below(orders.length);
  const { price, size } = nextChange();
  orders[index] = { ...orders[index]!, price, size };
  return writer.records.patch(`orders/${index}`, [
    { op: 'set', path: 'price', value: price },
    { op: 'set', path: 'size', value: size },
  ]);
}

async function inBursts(round: Tally, count: number, write: (index: number) => Promise<number>): Promise<void> {
  for (let sent = 0; sent < count;) {
    const writes = Array.from({ length: Math.min(IN_FLIGHT, count - sent) }, () => write(sent++));
    for (const _ of await Promise.all(writes)) round.arrive();
  }
}

async function untilQuiet(): Promise<void> {
  noticedAt = performance.now();
  while (windows.length > 0 && performance.now() - noticedAt < QUIET_MS) await sleep(50);
}

const ROUNDS = {
  fill: (round, count) =>
    inBursts(round, count, (index) => writer.records.set(`orders/${index}`, (orders[index] = nextOrder(index)))),

  async burst(round, count) {
    await inBursts(round, count, change);
    await untilQuiet();
  },

  async steady(round, count) {
    const began = performance.now();
    for (let sent = 0; sent < count; await sleep(1)) {
      const due = Math.min(count, ((performance.now() - began) * PER_SECOND) / 1000);
      for (; sent < due; sent++) void change().then(() => round.arrive());
    }
    await untilQuiet();
  },

  open(round, count, kind) {
    for (let index = 0; index < count; index++) {
      const spec = WINDOW_KINDS[kind as WindowKind](index);
      const { records } = readers[Math.floor(index / QUERIES_PER_CONNECTION)]!;
      const handle = records.query<Order>(SELECTOR, queryOf(spec));
      handle.subscribe(() => (noticedAt = performance.now()));
      windows.push({ spec, handle });
      void handle.ready.then(() => round.arrive());
    }
  },

  /** Closes the windows. One that does not show what it should counts as lost. */
  check(round) {
    const expected = expectedPrices(
      orders,
      windows.map(({ spec }) => spec),
    );
    for (const [index, { handle }] of windows.entries()) {
      const prices = handle.rows.map(({ value }) => value.price);
      if (isDeepStrictEqual(prices, expected[index])) round.arrive();
      handle.close();
    }
    windows = [];
  },

  async watch(round) {
    const watch = readers[0]!.records.watch(SELECTOR, () => round.arrive());
    await watch.ready;
    watch.close();
  },

  /** Moves the first window to and fro between the offset and the next page, with no row in common. */
  async scroll(round, count, offset) {
    for (let step = 0; step < count; step++) {
      await windows[0]!.handle.update({ offset: Number(offset) + (step % 2) * LIMIT });
      round.arrive();
    }
  },

  /** The same between offset 0 and the offset. */
  async jump(round, count, offset) {
    for (let step = 0; step < count; step++) {
      await windows[0]!.handle.update({ offset: (step % 2) * Number(offset) });
      round.arrive();
    }
  },

  async sort(round, _count, path) {
    await readers[0]!.records.query(SELECTOR, { orderBy: [path], limit: 0 }).ready;
    round.arrive();
  },
} satisfies Record<string, (round: Tally, count: number, argument: string) => unknown>;

export type QueryRound = keyof typeof ROUNDS;

serveRounds((round, count, detail) => {
  const [name, argument = ''] = detail.split(':');
  return ROUNDS[name as QueryRound](round, count, argument);
});
