import { measureFanOut, THROUGHPUT_COLUMNS } from '../bench/fan-out.ts';
import type { Workload } from '../bench/workload.ts';

const PLAN = { subscribers: 1, publishers: 1, topics: 64, prefix: 'in/', subscribe: 'exact', payloadBytes: 120 };

export const ingress: Workload = {
  name: 'ingress',
  summary: 'One publisher, one subscriber, 64 topics, events of 120 bytes.',
  columns: THROUGHPUT_COLUMNS,
  targets: [{ figure: 'perCpuSecond', over: 'nats', atLeast: 2 }],
  measure: (contender, { quick }) => measureFanOut(contender, PLAN, quick ? 30_000 : 100_000, quick),
};
