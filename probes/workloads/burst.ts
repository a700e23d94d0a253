import { FAN_OUT_COLUMNS, measureFanOut } from '../bench/fan-out.ts';
import type { Target, Workload } from '../bench/workload.ts';

/** Subscribers, then publishers. */
const SIZES = [10, 100, 1000, 10_000].flatMap((count) => [[count, count / 10] as const, [count, count / 2] as const]);

const ALL_SIZES: Target[] = [
  { metric: 'ms', under: 'socket.io', atLeast: 1 },
  { metric: 'ms', under: 'deepstream', atLeast: 1 },
];
const LARGE_SIZES: Target[] = [
  { metric: 'ms', over: 'floor', atMost: 1.5 },
  { metric: 'ms', under: 'nats', atLeast: 10 },
];

/** The largest round takes a batching server under half a second. Waiting longer for the others would add little. */
const LIMIT_MS = 10_000;

const names = SIZES.map((size) => `burst-${size.join('x')}`);

export const bursts = SIZES.map(([subscribers, publishers], index): Workload => {
  const plan = { subscribers, publishers, topics: 1, prefix: 'fx/', subscribe: 'exact', payloadBytes: 8 };
  return {
    name: names[index]!,
    summary: `${subscribers} subscribers of one topic, and one event from each of its publishers (${publishers}).`,
    columns: FAN_OUT_COLUMNS,
    targets: subscribers >= 1000 ? [...LARGE_SIZES, ...ALL_SIZES] : ALL_SIZES,
    smaller: names[index - 1],
    limitMs: LIMIT_MS,
    slowOnPeers: subscribers > 1000,
    measure: (system, { quick }) => measureFanOut(system, plan, publishers, quick, LIMIT_MS),
  };
});
