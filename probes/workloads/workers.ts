// How `--workers 2` divides the work of `rooms`. All processes share the server's core, so CPU time is what is compared.
import { existsSync, readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { underLoad, type Load } from '../bench/load.ts';
import { isFaulty, median, runAlternately, summarize } from '../bench/rounds.ts';
import { readPeakMb, readUsage } from '../bench/usage.ts';
import type { Workload } from '../bench/workload.ts';
import type { SystemUnderTest } from '../servers/system-under-test.ts';
import { clusterOf } from '../servers/tiers.ts';
import { roomsPlan, ROOMS_PACE, runRoomsRound } from './rooms.ts';

const WORKERS = 2;
/** Clients take the rooms in turn, and the workers too. With an even number of rooms, each room would have one worker. */
const ROOMS = { full: 999, quick: 249 };
const POLL_MS = 5;

/** Its `pids` are the primary's and then the workers'. */
function withWorkers(millrace: SystemUnderTest): SystemUnderTest {
  return {
    ...millrace,
    async start(setup) {
      const server = await millrace.start({ ...setup, workers: WORKERS });
      const [primary] = server.pids;
      const workers = readFileSync(`/proc/${primary}/task/${primary}/children`, 'utf8').trim().split(' ').map(Number);
      const stop = async () => {
        // Each worker writes its profile at this signal, if it makes one, and ends.
        for (const pid of workers) process.kill(pid, 'SIGUSR2');
        while (workers.some((pid) => existsSync(`/proc/${pid}`))) await sleep(POLL_MS);
        await server.stop();
      };
      return { ...server, pids: [...server.pids, ...workers], stop };
    },
  };
}

/** A round, with the CPU time of each of `pids`. */
async function runRound(load: Load, pids: readonly number[]) {
  const readEach = () => pids.map((pid) => readUsage([pid]).cpuMs);
  const before = readEach();
  const round = await runRoomsRound(load);
  return { ...round, eachMs: readEach().map((ms, index) => ms - before[index]!) };
}

function onWorkers(name: string, store: string, withStore: (millrace: SystemUnderTest) => SystemUnderTest): Workload {
  return {
    name,
    summary: `\`rooms\` with \`--workers 2\` ${store}, beside the same on one node. Each room has members on both workers.`,
    columns: {
      share: 'Busiest process / one node',
      baseCpuMs: "One node's CPU ms",
      firstMs: "Worker 1's",
      secondMs: "Worker 2's",
      primaryMs: "The primary's",
      p99Ms: 'p99 ms',
      peakMb: 'Peak MB of all',
    },
    targets: [{ metric: 'share', atMost: 0.6 }],
    servers: ['millrace'],
    excludes: (system) => (system.name === 'released' ? 'it has no workers' : undefined),

    measure(system, { quick }) {
      const size = quick ? 'quick' : 'full';
      const plan = roomsPlan(ROOMS[size]);
      return underLoad(withStore(system), plan, (baseLoad, base) =>
        underLoad(withStore(withWorkers(system)), plan, async (load, { pids }) => {
          const [baseRounds, rounds] = await runAlternately(
            () => runRound(baseLoad, base.pids),
            () => runRound(load, pids),
            quick,
            { ...ROOMS_PACE[size], warmUpMs: 2 * ROOMS_PACE[size].warmUpMs },
          );
          if (isFaulty(rounds[0]!)) return summarize(rounds);
          const baseCpuMs = median(baseRounds.map(({ eachMs }) => eachMs[0]!));
          const eachMs = pids.map((_pid, index) => median(rounds.map((round) => round.eachMs[index]!)));
          const [primaryMs, firstMs, secondMs] = eachMs;
          const share = Math.max(...eachMs) / baseCpuMs;
          return { ...summarize(rounds), share, baseCpuMs, firstMs, secondMs, primaryMs, peakMb: readPeakMb(pids) };
        }),
      );
    },
  };
}

export const workersOnRooms: Workload[] = [
  onWorkers('workers-rooms', 'and no Redis', (millrace) => millrace),
  {
    ...onWorkers('workers-rooms-redis', 'on Redis', (millrace) => clusterOf(millrace, 1)),
    prepare: (install) => install('redis-server'),
  },
];
