import { measureFanOut, THROUGHPUT_COLUMNS } from '../bench/fan-out.ts';
import { noWorseThanReleased, type Workload } from '../bench/workload.ts';

export const INGRESS_PLAN = {
  subscribers: 1,
  publishers: 1,
  topics: 64,
  prefix: 'in/',
  subscribe: 'exact',
  payloadBytes: 120,
};
export const INGRESS_EVENTS = { full: 100_000, quick: 30_000 };

export const ingress: Workload = {
  name: 'ingress',
  summary: 'One publisher, one subscriber, 64 topics, events of 120 bytes.',
  columns: THROUGHPUT_COLUMNS,
  targets: [
    { metric: 'cpuMs', over: 'floor', atMost: 1.25 },
    { metric: 'perCpuSecond', over: 'nats', atLeast: 2 },
    noWorseThanReleased('perCpuSecond', 'more'),
  ],
  measure: (system, { quick }) => measureFanOut(system, INGRESS_PLAN, INGRESS_EVENTS[quick ? 'quick' : 'full'], quick),
};
