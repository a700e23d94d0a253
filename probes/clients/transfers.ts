// The load of the workloads on transactions. Its arguments are a node's port, and Redis's URL if Redis takes part. The
// detail of a round is the name of one of `ROUNDS`, and after a colon the number of accounts.
import { Redis } from 'ioredis';
import { createClient } from 'millrace/client';
import { serveRounds } from './serve-rounds.ts';
import type { Tally } from './tally.ts';

const CLIENTS = 64;
/** Writers that do not read, each with this many commits in flight on records of its own. */
const PIPELINED = { clients: 6, inFlight: 250 };
const TEXT = 'x'.repeat(70);

type Transfer = (client: number, from: string, to: string) => Promise<unknown>;

const [port, redisUrl] = process.argv.slice(2);
const clients = Array.from({ length: CLIENTS }, () => createClient(`ws://127.0.0.1:${port}`));
const redises = redisUrl ? clients.map(() => new Redis(redisUrl)) : [];
await Promise.all([...clients.map(({ ready }) => ready), ...redises.map((redis) => redis.ping())]);

const quote = (serial: number) => ({ serial, price: 1.125 + (serial % 8), source: 'benchmark', text: TEXT });
const accountsOf = (count: number): string[] => Array.from({ length: count }, (_, index) => `accounts/${index}`);
let serial = 0;

/** Runs `count` operations in `lanes` loops side by side. Each loop does its share, so a starved one delays the round. */
function inLanes(tally: Tally, count: number, lanes: number, operate: (lane: number) => Promise<unknown>) {
  const run = async (lane: number): Promise<void> => {
    for (let left = count / lanes; left > 0; left--) {
      const sentAt = performance.now();
      await operate(lane);
      tally.time(sentAt);
      tally.arrive();
    }
  };
  return Promise.all(Array.from({ length: lanes }, (_, lane) => run(lane)));
}

function pipelined(write: (client: (typeof clients)[number], one: string, other: string) => Promise<unknown>) {
  const lanes = PIPELINED.clients * PIPELINED.inFlight;
  const names = Array.from({ length: lanes }, (_, lane) => [`stock/${lane}-a`, `stock/${lane}-b`] as const);
  return (tally: Tally, count: number) =>
    inLanes(tally, count, lanes, (lane) => write(clients[lane % PIPELINED.clients]!, ...names[lane]!));
}

function transfers(transfer: Transfer, balancesOf: (names: string[]) => Promise<number[]>) {
  return async (tally: Tally, count: number, accounts: number): Promise<void> => {
    const names = accountsOf(accounts);
    await inLanes(tally, count, CLIENTS, (client) => {
      const from = Math.floor(Math.random() * accounts);
      const to = (from + 1 + Math.floor(Math.random() * (accounts - 1))) % accounts;
      return transfer(client, names[from]!, names[to]!);
    });
    if ((await balancesOf(names)).reduce((sum, balance) => sum + balance) !== 0) throw new Error('the total changed');
  };
}

const ROUNDS = {
  singles: pipelined(({ records }, one, other) => records.set(++serial % 2 ? one : other, quote(serial))),
  pairs: pipelined((client, one, other) =>
    client.transaction((tx) => {
      tx.set(one, quote(++serial));
      tx.set(other, quote(serial));
    }),
  ),
  // A transfer that runs out of attempts rejects, and that fails the workload.
  millrace: transfers(
    (client, from, to) =>
      clients[client]!.transaction(async (tx) => {
        const [source, target] = await Promise.all([tx.get<number>(from), tx.get<number>(to)]);
        tx.set(from, (source?.value ?? 0) - 1);
        tx.set(to, (target?.value ?? 0) + 1);
      }),
    (names) => Promise.all(names.map(async (name) => (await clients[0]!.records.get<number>(name))?.value ?? 0)),
  ),
  // `WATCH` goes with the read, so an attempt is two round trips, as Millrace's first is. It never gives up.
  redis: transfers(
    async (client, from, to) => {
      const redis = redises[client]!;
      for (let isStored = false; !isStored;) {
        const read = await redis.pipeline().watch(from, to).mget(from, to).exec();
        const [source, target] = read![1]![1] as (string | null)[];
        isStored = !!(await redis
          .multi()
          .mset(from, Number(source) - 1, to, Number(target) + 1)
          .exec());
      }
    },
    async (names) => (await redises[0]!.mget(names)).map(Number),
  ),
};

serveRounds((tally, count, detail) => {
  const [name, accounts] = detail.split(':');
  return ROUNDS[name as keyof typeof ROUNDS](tally, count, Number(accounts));
});
