// What live queries cost a node: for each write, to open and to scroll, and in memory.
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { built } from '../bench/child.ts';
import { underNodeLoad } from '../bench/library-load.ts';
import type { Round } from '../bench/load.ts';
import { isFaulty, median } from '../bench/rounds.ts';
import type { Metrics, Workload } from '../bench/workload.ts';
import { WINDOWS, type WindowKind } from '../clients/query-orders.ts';
import type { QueryRound } from '../clients/queries.ts';
import type { RunningServer, ServerSetup, SystemUnderTest } from '../servers/system-under-test.ts';
import { measureZero } from '../servers/zero.ts';

const RECORDS = 100_000;
const WRITES = { full: { steady: 15_000, burst: 100_000 }, quick: { steady: 2500, burst: 10_000 } };
const SCROLLS = 200;
const DEEP_OFFSET = 90_000;

/** Runs one round of clients/queries.ts. Throws if it has lost anything. */
type Run = (name: QueryRound, count: number, argument?: string | number) => Promise<Round>;
type Figures = Partial<Metrics>;

/** Starts a node, writes the orders, and then measures. The times of the result are those of that writing. */
function withOrders(
  system: SystemUnderTest,
  records: number,
  measure: (run: Run, filled: Round, server: RunningServer) => Promise<Figures>,
  setup: ServerSetup = {},
): Promise<Metrics> {
  const commandFor = ({ port }: RunningServer) => ['clients/queries.js', `${port}`] as const;
  return underNodeLoad(system, setup, commandFor, async (runRound, server) => {
    const run: Run = async (name, count, argument = '') => {
      const round = await runRound(count, `${name}:${argument}`);
      if (isFaulty(round)) throw new Error(`${round.lost} of ${count} were lost or wrong in the round "${name}"`);
      return round;
    };
    const filled = await run('fill', records);
    return { ms: filled.ms, cpuMs: filled.cpuMs, lost: 0, ...(await measure(run, filled, server)) };
  });
}

/**
 * The CPU microseconds for each write on two nodes, in bursts and at a steady rate. The host's speed varies, so the base
 * node has half of its writes before those of the other, and half after.
 */
async function compareWrites(base: Run, other: Run, quick: boolean) {
  const counts = WRITES[quick ? 'quick' : 'full'];
  for (const run of [base, other]) await run('burst', counts.burst / 2);
  const compare = async (name: 'burst' | 'steady') => {
    const count = counts[name];
    const [before, measured, after] = [
      await base(name, count / 2),
      await other(name, count),
      await base(name, count / 2),
    ];
    return { base: (1000 * (before.cpuMs + after.cpuMs)) / count, other: (1000 * measured.cpuMs) / count };
  };
  return { burst: await compare('burst'), steady: await compare('steady') };
}

function writes(kind: WindowKind, windows: string): Workload {
  // Zero has no offsets.
  const hasPeer = kind !== 'offsets';
  return {
    name: `query-writes-${kind}`,
    summary: `Random changes to the price and size of 100,000 orders, at 5,000 a second and in bursts, under 1,000 windows of 50 rows by price: ${windows}.`,
    columns: {
      micros: 'CPU µs a write',
      noneMicros: 'With no query',
      costRatio: 'Windows / none',
      burstMicros: 'In bursts: CPU µs a write',
      burstNoneMicros: 'In bursts: with no query',
      burstCostRatio: 'In bursts: windows / none',
      openRatio: 'CPU to open all / to write the orders',
    },
    targets: [
      { metric: 'costRatio', atMost: 3 },
      { metric: 'burstCostRatio', atMost: 3 },
      { metric: 'openRatio', atMost: 5 },
      ...(hasPeer ? ['micros', 'burstMicros'].map((metric) => ({ metric, under: 'zero', atLeast: 30 })) : []),
    ],
    servers: hasPeer ? ['millrace', 'zero'] : ['millrace'],
    slowOnPeers: true,
    excludes: withoutQueries,

    async measure(system, { quick }) {
      if (system.dialect === 'zero') {
        // Its engine is called for one write at a time, so the rate makes no difference to it.
        const metrics = await measureZero(RECORDS, kind);
        const micros = (1000 * metrics.cpuMs) / Number(metrics['writes']);
        return { ...metrics, micros, burstMicros: micros };
      }
      return withOrders(system, RECORDS, (none) =>
        withOrders(system, RECORDS, async (run, filled) => {
          const opened = await run('open', WINDOWS, kind);
          const { burst, steady } = await compareWrites(none, run, quick);
          await run('check', WINDOWS);
          return {
            micros: steady.other,
            noneMicros: steady.base,
            costRatio: steady.other / steady.base,
            burstMicros: burst.other,
            burstNoneMicros: burst.base,
            burstCostRatio: burst.other / burst.base,
            openRatio: opened.cpuMs / filled.cpuMs,
          };
        }),
      );
    },
  };
}

function million(kind: WindowKind): Workload {
  return {
    name: `query-million-${kind}`,
    summary: `The windows and writes of \`query-writes-${kind}\` on a million orders, beside 100,000.`,
    columns: {
      growth: 'CPU a write, a million / 100,000',
      micros: 'CPU µs a write',
      smallMicros: 'On 100,000',
      burstGrowth: 'In bursts: a million / 100,000',
      burstMicros: 'In bursts: CPU µs a write',
      smallBurstMicros: 'In bursts: on 100,000',
    },
    targets: ['growth', 'burstGrowth'].map((metric) => ({ metric, atMost: 1.5 })),
    servers: ['millrace'],
    isLong: true,
    excludes: withoutQueries,

    measure: (system, { quick }) =>
      withOrders(system, RECORDS, (small) =>
        withOrders(system, 10 * RECORDS, async (large) => {
          for (const run of [small, large]) await run('open', WINDOWS, kind);
          const { burst, steady } = await compareWrites(small, large, quick);
          for (const run of [small, large]) await run('check', WINDOWS);
          return {
            micros: steady.other,
            smallMicros: steady.base,
            growth: steady.other / steady.base,
            burstMicros: burst.other,
            smallBurstMicros: burst.base,
            burstGrowth: burst.other / burst.base,
          };
        }),
      ),
  };
}

const openAndScroll: Workload = {
  name: 'query-open',
  summary:
    'On 100,000 orders: the first query, by price, beside a watch of them all. Then 50 new rows at a time, near offset 0 and near 90,000, and in jumps between the two.',
  columns: {
    openRatio: 'Time, first query / watch',
    openMs: 'First query ms',
    watchMs: 'Watch ms',
    scrollRatio: 'CPU, offset 90,000 / 0',
    jumpRatio: 'CPU, jump / offset 0',
    topMicros: 'CPU µs at offset 0',
  },
  targets: [
    { metric: 'openRatio', atMost: 1 },
    { metric: 'scrollRatio', atMost: 2 },
    { metric: 'jumpRatio', atMost: 2 },
  ],
  servers: ['millrace'],
  excludes: withoutQueries,

  measure: (system) =>
    withOrders(system, RECORDS, async (run) => {
      // The query goes first, so the watch has the node's code warmed up.
      const opened = await run('open', 1, 'offsets');
      const watched = await run('watch', RECORDS);
      const [top, deep, jumps]: [number[], number[], number[]] = [[], [], []];
      for (let round = 0; round < 7; round++) {
        top.push((await run('scroll', SCROLLS, 0)).cpuMs);
        deep.push((await run('scroll', SCROLLS, DEEP_OFFSET)).cpuMs);
        jumps.push((await run('jump', SCROLLS, DEEP_OFFSET)).cpuMs);
      }
      return {
        openMs: opened.ms,
        watchMs: watched.ms,
        openRatio: opened.ms / watched.ms,
        topMicros: (1000 * median(top)) / SCROLLS,
        scrollRatio: median(deep) / median(top),
        jumpRatio: median(jumps) / median(top),
      };
    }),
};

const memory: Workload = {
  name: 'query-memory',
  summary:
    "What the first order of 100,000 orders, by price, adds to a node's heap and buffers, and a second by a string. The node's own count includes the names, which it shares with a store in memory.",
  columns: {
    firstBytes: 'Bytes a record, first order',
    secondBytes: 'Bytes a record, second order',
    countedBytes: "Bytes a record, first order, by the node's count",
  },
  targets: ['firstBytes', 'secondBytes', 'countedBytes'].map((metric) => ({ metric, atMost: 150 })),
  servers: ['millrace'],
  excludes: withoutQueries,

  measure(system) {
    const setup = { module: pathToFileURL(built('servers/millrace-heap.js')).href };
    const measure = async (run: Run, _filled: Round, { pids: [pid], port }: RunningServer): Promise<Figures> => {
      const empty = await readHeap(pid!);
      await run('sort', 1, 'price');
      const first = await readHeap(pid!);
      const metrics = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
      const beforeSecond = await readHeap(pid!);
      await run('sort', 1, 'trader');
      return {
        firstBytes: (first - empty) / RECORDS,
        secondBytes: ((await readHeap(pid!)) - beforeSecond) / RECORDS,
        countedBytes: Number(/^millrace_query_bytes (.*)/m.exec(metrics)![1]) / RECORDS,
      };
    };
    return withOrders(system, RECORDS, measure, setup);
  },
};

/** Asks servers/millrace-heap.ts. */
async function readHeap(pid: number): Promise<number> {
  const path = join(tmpdir(), `millrace-heap-${pid}`);
  process.kill(pid, 'SIGALRM');
  // The signal 0 only throws if the process has gone.
  while (!existsSync(path) && process.kill(pid, 0)) await sleep(10);
  const bytes = Number(readFileSync(path, 'utf8'));
  rmSync(path);
  return bytes;
}

function withoutQueries({ name }: SystemUnderTest): string | undefined {
  return name === 'released' ? 'it has no queries' : undefined;
}

export const queries: Workload[] = [
  writes('desks', 'one for each of 1,000 desks'),
  writes('prices', 'each has another highest price'),
  writes('sizes', 'each has another lowest size'),
  writes('offsets', 'each is at another offset, up to 99,900'),
  million('desks'),
  openAndScroll,
  memory,
];
