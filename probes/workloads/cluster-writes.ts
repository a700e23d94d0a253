// Confirmed writes through six nodes and Redis, by the client library.
import { underLibraryLoad } from '../bench/library-load.ts';
import type { Round } from '../bench/load.ts';
import { costsEach, isFaulty, runAlternately, runRounds, summarize } from '../bench/rounds.ts';
import { readUsage } from '../bench/usage.ts';
import { noWorseThanReleased, type Metrics, type Workload } from '../bench/workload.ts';
import type { Scenario } from '../clients/main.ts';
import type { RunningRedis } from '../servers/redis.ts';
import { clusterOf } from '../servers/tiers.ts';
import { ON_REDIS } from './cluster.ts';

const FAMILY = 'cluster-writes';
export const WRITES = 6000;
/** Six nodes that share a core take this many rounds to compile their code. */
const WARM_UP_ROUNDS = { full: 15, quick: 3 };
const ALWAYS_NEW = 2 ** 32;

/** A round, and what it cost Redis. */
interface RedisRound extends Round {
  readonly redisMs: number;
  readonly appendedBytes: number;
}

function withRedisCosts(redis: RunningRedis, runRound: () => Promise<Round>): () => Promise<RedisRound> {
  return async () => {
    const bytesBefore = await redis.readAppendedBytes();
    const before = readUsage([redis.pid]);
    const round = await runRound();
    const redisMs = readUsage([redis.pid]).cpuMs - before.cpuMs;
    return { ...round, redisMs, appendedBytes: (await redis.readAppendedBytes()) - bytesBefore };
  };
}

/** Returns the first faulty round, if there is one. */
export async function warmUp(runRound: () => Promise<Round>, quick: boolean): Promise<Round | undefined> {
  for (let left = WARM_UP_ROUNDS[quick ? 'quick' : 'full']; left > 0; left--) {
    const round = await runRound();
    if (isFaulty(round)) return round;
  }
  return undefined;
}

function costsOf(rounds: readonly RedisRound[]): Metrics {
  const each = (metric: keyof RedisRound) =>
    rounds.reduce((sum, round) => sum + round[metric]!, 0) / (WRITES * rounds.length);
  const metrics = summarize(rounds);
  return {
    ...metrics,
    ...costsEach(metrics),
    redisMicrosEach: 1000 * each('redisMs'),
    appendedBytesEach: each('appendedBytes'),
  };
}

function writes(name: string, summary: string, scenario: Scenario, records: number): Workload {
  return {
    ...ON_REDIS,
    name: `cluster-writes-${name}`,
    family: FAMILY,
    summary,
    columns: {
      perSecond: 'Confirmed a second',
      cpuMicrosEach: 'CPU µs each',
      redisMicrosEach: "Redis's part",
      appendedBytesEach: 'Bytes appended each',
      loadCpuMicrosEach: 'Load CPU µs each',
      p50Ms: 'p50 ms',
      p99Ms: 'p99 ms',
    },
    targets:
      records > 1
        ? [{ metric: 'perSecond', atLeast: 20_000 }, noWorseThanReleased('perSecond', 'more')]
        : [{ metric: 'perSecond', over: 'released', atLeast: 3 }],

    measure: (system, { quick }) =>
      underLibraryLoad(clusterOf(system), scenario, async (runRound, { redis }) => {
        const write = withRedisCosts(redis, () => runRound(WRITES, records));
        const fault = await warmUp(write, quick);
        return fault ? summarize([fault]) : costsOf(await runRounds(write, quick));
      }),
  };
}

async function compareUnstored(
  writeStored: () => Promise<RedisRound>,
  writeUnstored: () => Promise<RedisRound>,
  quick: boolean,
): Promise<Metrics> {
  const fault = (await warmUp(writeStored, quick)) ?? (await warmUp(writeUnstored, quick));
  if (fault) return summarize([fault]);
  const [storedRounds, rounds] = await runAlternately(writeStored, writeUnstored, quick);
  const [stored, metrics] = [costsOf(storedRounds), costsOf(rounds)];
  const share = (metric: string) => Number(metrics[metric]) / Number(stored[metric]);
  return {
    ...metrics,
    redisShare: share('redisMicrosEach'),
    bytesShare: share('appendedBytesEach'),
    cpuShare: share('cpuMicrosEach'),
    storedRedisMicrosEach: stored['redisMicrosEach'],
    storedBytesEach: stored['appendedBytesEach'],
  };
}

const unstored: Workload = {
  ...ON_REDIS,
  name: 'cluster-writes-unstored',
  family: FAMILY,
  summary: '`cluster-writes-warm` with `persist: false`, beside the same with stored records.',
  columns: {
    redisShare: "Redis's CPU, unstored / stored",
    bytesShare: 'Bytes appended, unstored / stored',
    cpuShare: 'All CPU, unstored / stored',
    redisMicrosEach: "Redis's CPU µs each",
    storedRedisMicrosEach: 'Stored',
    appendedBytesEach: 'Bytes appended each',
    storedBytesEach: 'Stored',
    perSecond: 'Confirmed a second',
  },
  targets: [],

  measure(system, { quick }) {
    const onCluster = (persist: boolean, measure: (write: () => Promise<RedisRound>) => Promise<Metrics>) =>
      underLibraryLoad(
        clusterOf(system),
        'confirmed',
        (runRound, { redis }) => measure(withRedisCosts(redis, () => runRound(WRITES, WRITES))),
        { persist },
      );
    return onCluster(true, (writeStored) =>
      onCluster(false, (writeUnstored) => compareUnstored(writeStored, writeUnstored, quick)),
    );
  },
};

export const clusterWrites = [
  writes('warm', 'A writer on each of six nodes sets 1,000 records of its own, over and over.', 'confirmed', WRITES),
  writes('cold', 'A writer on each of six nodes sets records that its node has never seen.', 'confirmed', ALWAYS_NEW),
  writes('hot', '`counter` through six nodes: 1,000 clients increment one record.', 'counter', 1),
  unstored,
];
