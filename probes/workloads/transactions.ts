// What a transaction costs beside a single write, and transfers between accounts beside Redis's WATCH and MULTI.
import { underNodeLoad } from '../bench/library-load.ts';
import { costsEach, runAlternately, summarize } from '../bench/rounds.ts';
import type { Workload } from '../bench/workload.ts';
import { withDataFolder } from '../servers/data-folder.ts';
import { startRedis } from '../servers/redis.ts';

const LOAD = 'clients/transfers.js';
const COMMITS = 15_000;
const TRANSFERS = 64 * 20;

const pairs: Workload = {
  name: 'transactions',
  summary:
    'Six clients keep 1,500 transactions of two uncontended records in flight on a data folder, beside single writes.',
  columns: {
    rateRatio: 'Rate, transactions / writes',
    perSecond: 'Transactions a second',
    writesPerSecond: 'Writes a second',
    cpuMicrosEach: 'CPU µs a transaction',
    writeMicros: 'CPU µs a write',
    loadCpuMicrosEach: 'Load CPU µs a transaction',
    writeLoadMicros: 'Load CPU µs a write',
  },
  targets: [{ metric: 'rateRatio', atLeast: 0.4 }],
  servers: ['millrace'],
  excludes: ({ name }) => (name === 'released' ? 'it has no transactions' : undefined),

  measure: (system, { quick }) =>
    underNodeLoad(
      withDataFolder(system),
      {},
      ({ port }) => [LOAD, String(port)],
      async (runRound) => {
        const rounds = await runAlternately(
          () => runRound(COMMITS, 'singles'),
          () => runRound(COMMITS, 'pairs'),
          quick,
        );
        const [writes, metrics] = [summarize(rounds[0]), summarize(rounds[1])];
        const { perSecond, cpuMicrosEach, loadCpuMicrosEach } = costsEach(writes);
        return {
          ...metrics,
          ...costsEach(metrics),
          rateRatio: writes.ms / metrics.ms,
          writesPerSecond: perSecond,
          writeMicros: cpuMicrosEach,
          writeLoadMicros: loadCpuMicrosEach,
        };
      },
    ),
};

function transfers(accounts: number): Workload {
  return {
    ...pairs,
    name: `transfers-${accounts}`,
    summary: `64 clients each read two of ${accounts.toLocaleString('en')} accounts and move money between them, on a data folder, beside Redis with WATCH and MULTI.`,
    columns: {
      perSecond: 'A second',
      p99Ms: 'p99 ms',
      maxMs: 'Slowest ms',
      redisPerSecond: 'Redis: a second',
      redisP99Ms: 'p99 ms',
      redisMaxMs: 'Slowest ms',
    },
    targets: [],
    prepare: (install) => install('redis-server'),

    async measure(system, { quick }) {
      const redis = await startRedis();
      const commandFor = ({ port }: { port: number }) => [LOAD, String(port), redis.url] as const;
      return underNodeLoad(withDataFolder(system), {}, commandFor, async (runRound) => {
        const on = (store: string) => () => runRound(TRANSFERS, `${store}:${accounts}`);
        const rounds = await runAlternately(on('redis'), on('millrace'), quick);
        const [theirs, metrics] = [summarize(rounds[0]), summarize(rounds[1])];
        return {
          ...metrics,
          ...costsEach(metrics),
          redisPerSecond: costsEach(theirs)['perSecond'],
          redisP99Ms: theirs['p99Ms'],
          redisMaxMs: theirs['maxMs'],
        };
      }).finally(() => redis.stop());
    },
  };
}

export const transactions = [pairs, transfers(1000), transfers(10)];
