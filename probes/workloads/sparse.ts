import { underLoad, type Load, type RecordPlan, type Round } from '../bench/load.ts';
import { busyShares, isFaulty, summarize } from '../bench/rounds.ts';
import { readPeakMb } from '../bench/usage.ts';
import type { Metrics, Target, Workload } from '../bench/workload.ts';
import { withDataFolder } from '../servers/data-folder.ts';
import { withMemoryWatch } from '../servers/memory-watch.ts';
import type { ServerSetup, SystemUnderTest } from '../servers/system-under-test.ts';

export const SPARSE_PLAN = { subscribers: 5000, publishers: 1, topics: 100_000, prefix: 'quote/', recordsEach: 100 };
/** Most of a quick run would go into opening and making records. */
const QUICK_PLAN = { ...SPARSE_PLAN, subscribers: 1000, topics: 20_000 };
const PER_SECOND = 20_000;
/** Rounds of one second. Five of them write every record once. */
const ROUNDS = { full: 5, quick: 2 };
/** Rounds of one second with plain events, before the records' rounds and again after them. */
const EVENT_ROUNDS = { full: 3, quick: 1 };
/** A server that takes this long over the warm-up is far from holding the rate, and one round shows how far. */
const HOPELESS_MS = 3000;

const SPARSE_COLUMNS = {
  p99Ms: 'p99 ms',
  cpuPercent: 'CPU %',
  p50Ms: 'p50 ms',
  p50Ratio: "p50 / events' p50",
  p99Ratio: "p99 / events' p99",
  eventP50Ms: "Events' p50 ms",
  eventP99Ms: "Events' p99 ms",
  maxMs: 'Worst ms',
  perSecond: 'Writes a second',
  loadCpuPercent: 'Load CPU %',
  payloadSavedPercent: 'Payload saved %',
  bandwidthSavedPercent: 'Bandwidth saved %',
  bytesPerDelivery: 'Bytes each',
  peakMb: 'Peak MB',
  ownPeakMb: 'Peak MB without files',
};

/** Creates the records, warms up, and runs rounds of one second. The first faulty round ends it. */
async function runSparse(load: Load, plan: RecordPlan, perSecond: number, quick: boolean): Promise<Metrics> {
  const allRounds: Round[] = [await load.round(plan.topics)];
  while (allRounds.length < 2 + ROUNDS[quick ? 'quick' : 'full'] && !isFaulty(allRounds.at(-1)!)) {
    allRounds.push(await load.round(perSecond, { perSecond }));
    if (allRounds.length > 2 && allRounds[1]!.ms > HOPELESS_MS) break;
  }
  const rounds = allRounds.slice(isFaulty(allRounds.at(-1)!) ? -1 : 2);
  const total = (metric: 'bytes' | 'valueBytes' | 'savedBytes') =>
    rounds.reduce((sum, round) => sum + round[metric]!, 0);
  const metrics = summarize(rounds);
  return {
    ...metrics,
    ...busyShares(metrics),
    maxMs: Math.max(...rounds.map(({ maxMs }) => maxMs)),
    perSecond: (1000 * perSecond) / metrics.ms,
    payloadSavedPercent: (100 * total('savedBytes')) / total('valueBytes'),
    bandwidthSavedPercent: (100 * total('savedBytes')) / (total('savedBytes') + total('bytes')),
  };
}

type SparsePlan = RecordPlan & { readonly setup: ServerSetup };

function measureRecords(system: SystemUnderTest, plan: SparsePlan, quick: boolean): Promise<Metrics> {
  return underLoad(withMemoryWatch(system), plan, async (load, server) => ({
    ...(await runSparse(load, plan, PER_SECOND, quick)),
    peakMb: readPeakMb(server.pids),
    ownPeakMb: server.readOwnPeakMb(),
  }));
}

/**
 * Measures the records between rounds of the same load as events, on another node. The rounds do not alternate, because
 * the records' node would do its background work in the events' time, on the same core.
 */
function measureBesideEvents(system: SystemUnderTest, plan: SparsePlan, quick: boolean): Promise<Metrics> {
  return underLoad(system, { ...plan, asEvents: true }, async (load) => {
    const rounds = [await load.round(plan.topics)];
    const isSound = () => !isFaulty(rounds.at(-1)!);
    const runSeconds = async (count: number) => {
      for (let left = count; left > 0 && isSound(); left--) {
        rounds.push(await load.round(PER_SECOND, { perSecond: PER_SECOND }));
      }
    };
    const count = EVENT_ROUNDS[quick ? 'quick' : 'full'];
    await runSeconds(1 + count); // The first is the warm-up.
    const records = await measureRecords(system, plan, quick);
    if (isFaulty(records)) return records;
    await runSeconds(count);
    if (!isSound()) return summarize(rounds.slice(-1));

    const events = summarize(rounds.slice(2));
    return {
      ...records,
      loadBound: records.loadBound || events.loadBound,
      eventP50Ms: events.p50Ms,
      eventP99Ms: events.p99Ms,
      p50Ratio: Number(records.p50Ms) / Number(events.p50Ms),
      p99Ratio: Number(records.p99Ms) / Number(events.p99Ms),
    };
  });
}

function quotes(name: string, settings: { deltas: boolean; persist: boolean }): Workload {
  const { deltas, persist } = settings;
  const targets: Target[] = [
    { metric: 'p99Ms', atMost: 50 },
    { metric: 'p50Ratio', atMost: 1.5, noise: 1 },
    { metric: 'p99Ratio', atMost: 1.5 },
    { metric: 'ownPeakMb', atMost: 200 },
  ];
  return {
    name,
    summary: `20,000 writes a second over 100,000 records, to 5,000 clients with 100 each: ${deltas ? 'deltas' : 'whole values'}, ${persist ? 'stored on disk' : 'kept in memory'}.`,
    columns: SPARSE_COLUMNS,
    targets: deltas ? [...targets, { metric: 'payloadSavedPercent', atLeast: 93, noise: 0 }] : targets,
    slowOnPeers: true,
    // deepstream sends a whole-value write whole, and has no storage of its own.
    servers: deltas || persist ? ['millrace'] : ['millrace', 'deepstream'],

    measure(system, { quick }) {
      const setup = { options: { topics: [{ match: 'quote/*', ...settings }] } };
      const measure = system.dialect === 'millrace' ? measureBesideEvents : measureRecords;
      return measure(withDataFolder(system), { ...(quick ? QUICK_PLAN : SPARSE_PLAN), setup }, quick);
    },
  };
}

export const sparse = [
  quotes('sparse-deltas', { deltas: true, persist: false }),
  quotes('sparse-stored-deltas', { deltas: true, persist: true }),
  quotes('sparse-whole', { deltas: false, persist: false }),
  quotes('sparse-stored-whole', { deltas: false, persist: true }),
];
