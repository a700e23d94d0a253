// What a change feed costs writers, and how fast one catches up.
import { underNodeLoad } from '../bench/library-load.ts';
import type { Round } from '../bench/load.ts';
import { costsEach, isFaulty, runAlternately, runRounds, summarize } from '../bench/rounds.ts';
import type { Metrics, Workload } from '../bench/workload.ts';
import { withDataFolder } from '../servers/data-folder.ts';
import { jetStream } from '../servers/nats.ts';
import type { SystemUnderTest } from '../servers/system-under-test.ts';
import { clusterOf } from '../servers/tiers.ts';
import { ON_REDIS } from './cluster.ts';

const WRITES = 20_000;
const BACKLOG = { full: 1_000_000, quick: 100_000 };

type Store = (millrace: SystemUnderTest) => SystemUnderTest;
type RunRound = (count: number, detail: 'write' | 'follow' | 'catch-up') => Promise<Round>;

const excludes = ({ name }: SystemUnderTest) => (name === 'released' ? 'it has no change feeds' : undefined);
const inRedis: Store = (millrace) => clusterOf(millrace, 1);

/** `size` is how many changes the topic keeps, if any. */
function underFeedLoad(
  system: SystemUnderTest,
  size: number | undefined,
  measure: (runRound: RunRound) => Promise<Metrics>,
): Promise<Metrics> {
  const setup = { options: { topics: [{ match: 'orders/*', changes: size && { size } }] } };
  const script = system.dialect === 'nats' ? 'clients/jetstream.js' : 'clients/feeds.js';
  return underNodeLoad(system, setup, ({ port }) => [script, String(port)], measure);
}

function writes(name: string, where: string, store: Store): Workload {
  return {
    name,
    summary: `A client keeps 500 writes of 134 bytes in flight over 1,000 records, ${where}: with \`changes\` on and one feed reading, beside the same with neither.`,
    columns: {
      rateRatio: 'Rate, with / without',
      perSecond: 'A second, with',
      plainPerSecond: 'Without',
      cpuMicrosEach: 'Server CPU µs, with',
      plainCpuMicrosEach: 'Without',
      loadCpuMicrosEach: 'Load CPU µs, with',
      plainLoadCpuMicrosEach: 'Without',
    },
    targets: [{ metric: 'rateRatio', atLeast: 0.7 }],
    servers: ['millrace'],
    excludes,

    measure: (system, { quick }) =>
      underFeedLoad(store(system), undefined, (runPlain) =>
        underFeedLoad(store(system), 100_000, async (runLogged) => {
          // A node begins to trim its log after six seconds, which the measured rounds must include.
          const pace = quick ? {} : { warmUpMs: 6000, measureMs: 6000 };
          const [plainRounds, rounds] = await runAlternately(
            () => runPlain(WRITES, 'write'),
            () => runLogged(WRITES, 'follow'),
            quick,
            pace,
          );
          const [plain, logged] = [summarize(plainRounds), summarize(rounds)];
          const plainCosts = costsEach(plain);
          return {
            ...logged,
            ...costsEach(logged),
            rateRatio: plain.ms / logged.ms,
            plainPerSecond: plainCosts['perSecond'],
            plainCpuMicrosEach: plainCosts['cpuMicrosEach'],
            plainLoadCpuMicrosEach: plainCosts['loadCpuMicrosEach'],
          };
        }),
      ),
  };
}

const catchUp: Workload = {
  name: 'changes-catch-up',
  summary:
    'A feed reads and decodes a million stored changes of 134 bytes from a data folder. NATS: an ordered JetStream consumer over TCP, on file storage.',
  columns: {
    perSecond: 'Changes a second',
    cpuMicrosEach: 'Server CPU µs each',
    loadCpuMicrosEach: 'Load CPU µs each',
  },
  targets: [{ metric: 'perSecond', over: 'nats', atLeast: 1 }],
  servers: ['millrace', 'nats'],
  excludes,

  measure(system, { quick }) {
    const count = BACKLOG[quick ? 'quick' : 'full'];
    return underFeedLoad(system.dialect === 'nats' ? jetStream : withDataFolder(system), count, async (runRound) => {
      const filled = await runRound(count, 'write');
      const pace = { warmUpMs: 0, minRounds: 3, enoughMs: Infinity };
      const metrics = summarize(
        isFaulty(filled) ? [filled] : await runRounds(() => runRound(count, 'catch-up'), quick, pace),
      );
      return { ...metrics, ...costsEach(metrics) };
    });
  },
};

export const changeFeeds: Workload[] = [
  writes('changes-writes-folder', 'stored in a data folder', withDataFolder),
  { ...ON_REDIS, ...writes('changes-writes-redis', 'through one node and Redis', inRedis) },
  catchUp,
];
