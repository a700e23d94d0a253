import { setTimeout as sleep } from 'node:timers/promises';
import { Load } from '../bench/load.ts';
import { median } from '../bench/rounds.ts';
import { readMemory, readPeakMb, readUsage } from '../bench/usage.ts';
import type { Workload } from '../bench/workload.ts';

const SIZE = {
  full: { connections: 15_000, seconds: 6 },
  quick: { connections: 3000, seconds: 2 },
};

export const idle: Workload = {
  name: 'idle',
  summary: 'Connections that each subscribe to a topic of their own, then only answer heartbeats.',
  columns: {
    bytesPerConnection: 'Bytes per connection',
    wakeUpsPerSecond: 'Wake-ups in the median second',
    wakeUps: 'Wake-ups in all',
    connections: 'Connections',
    ms: 'Watched ms',
    cpuMs: 'CPU ms',
    peakMb: 'Peak MB',
  },
  targets: [
    { metric: 'bytesPerConnection', atMost: 2048 },
    { metric: 'wakeUpsPerSecond', atMost: 0 },
  ],
  slowOnPeers: true,

  async measure(system, { quick }) {
    const { connections, seconds } = SIZE[quick ? 'quick' : 'full'];
    const plan = { subscribers: connections, publishers: 0, topics: connections, prefix: 'user/', subscribe: 'own' };
    const server = await system.start();
    let load: Load | undefined;
    try {
      const emptyBytes = readMemory(server.pids, 'now');
      load = await Load.connect(system.dialect, server, { ...plan, payloadBytes: 8 });
      await sleep(250); // For the last handshake's after-effects.

      const began = performance.now();
      const samples = [readUsage(server.pids)];
      while (samples.length <= seconds) samples.push(await sleep(1000).then(() => readUsage(server.pids)));
      const [first, last] = [samples[0]!, samples.at(-1)!];
      return {
        ms: performance.now() - began,
        cpuMs: last.cpuMs - first.cpuMs,
        lost: 0, // Nothing is published. What can go wrong is `dropped`.
        dropped: await load.dropped(),
        connections,
        bytesPerConnection: (readMemory(server.pids, 'now') - emptyBytes) / connections,
        wakeUps: last.wakeUps - first.wakeUps,
        wakeUpsPerSecond: median(samples.slice(1).map(({ wakeUps }, index) => wakeUps - samples[index]!.wakeUps)),
        peakMb: readPeakMb(server.pids),
      };
    } finally {
      await Promise.all([server.stop(), load?.stop()]);
    }
  },
};
