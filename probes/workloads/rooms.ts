// Chat's traffic: many small rooms, and nothing to batch, so that every delivery is a write of its own.
import { Load, type EventPlan, type Round } from '../bench/load.ts';
import { busyShares, costsEach, runRounds, summarize } from '../bench/rounds.ts';
import { readMemory, readPeakMb } from '../bench/usage.ts';
import type { Workload } from '../bench/workload.ts';

const MEMBERS = 10;
const PER_SECOND = 2000;
/** Rounds of half a second. The warm-up is long enough for V8 to compile the path of a message. */
const ROUND_EVENTS = PER_SECOND / 2;
export const ROOMS_PACE = {
  full: { warmUpMs: 2000, measureMs: 0, minRounds: 5 },
  quick: { warmUpMs: 0, measureMs: 0, minRounds: 2 },
};

export function roomsPlan(topics: number): EventPlan {
  return { subscribers: topics * MEMBERS, publishers: 1, topics, prefix: 'room/', subscribe: 'own', payloadBytes: 100 };
}

export function runRoomsRound(load: Load): Promise<Round> {
  return load.round(ROUND_EVENTS, { perSecond: PER_SECOND });
}

function inRooms(name: string, rooms: number, tls: boolean): Omit<Workload, 'targets'> {
  const count = (value: number) => value.toLocaleString('en');
  return {
    name,
    summary:
      `${count(rooms * MEMBERS)} connections in ${count(rooms)} rooms${tls ? ', over `wss://`' : ''}. ` +
      `${count(PER_SECOND)} messages of 100 bytes a second go to the rooms in turn, one at a time.`,
    columns: {
      cpuMicrosEach: 'CPU µs per delivery',
      peakMb: 'Peak MB',
      kbPerConnection: 'KB per connection',
      p50Ms: 'p50 ms',
      p99Ms: 'p99 ms',
      cpuPercent: 'CPU %',
      loadCpuPercent: 'Load CPU %',
    },
    slowOnPeers: true,

    async measure(system, { quick }) {
      const plan = { ...roomsPlan(quick ? rooms / 4 : rooms), tls };
      const server = await system.start({ tls });
      let load: Load | undefined;
      try {
        const emptyBytes = readMemory(server.pids, 'now');
        load = await Load.connect(system.dialect, server, plan);
        const runRound = () => runRoomsRound(load!);
        const metrics = summarize(await runRounds(runRound, quick, ROOMS_PACE[quick ? 'quick' : 'full']));
        return {
          ...metrics,
          ...costsEach(metrics),
          ...busyShares(metrics),
          peakMb: readPeakMb(server.pids),
          kbPerConnection: (readMemory(server.pids, 'now') - emptyBytes) / 1024 / plan.subscribers,
        };
      } finally {
        await Promise.all([server.stop(), load?.stop()]);
      }
    },
  };
}

export const rooms: Workload[] = [
  {
    ...inRooms('rooms', 1000, false),
    targets: [
      { metric: 'cpuMicrosEach', over: 'uwebsockets', atMost: 1.1 },
      { metric: 'peakMb', atMost: 80 },
    ],
  },
  {
    ...inRooms('rooms-tls', 400, true),
    targets: [
      { metric: 'cpuMicrosEach', over: 'uwebsockets', atMost: 1.2 },
      { metric: 'kbPerConnection', atMost: 22 },
    ],
    excludes: ({ name }) => (name === 'floor' ? 'it has no TLS' : undefined),
  },
];
