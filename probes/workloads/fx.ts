import { compareFanOut, FAN_OUT_COLUMNS, measureFanOut, THROUGHPUT_COLUMNS } from '../bench/fan-out.ts';
import { noWorseThanReleased, type Workload } from '../bench/workload.ts';

export const FX_PLAN = { subscribers: 100, publishers: 1, topics: 300, prefix: 'fx/', payloadBytes: 8 };
export const FX_EVENTS = { full: 12_000, quick: 3000 };

function prices(name: string, subscribe: string, how: string): Workload {
  return {
    name,
    summary: `One provider of 300 prices, and 100 subscribers to ${how}.`,
    columns: THROUGHPUT_COLUMNS,
    targets: [
      { metric: 'perCpuSecond', over: 'nats', atLeast: 25 },
      { metric: 'peakMb', atMost: 80 },
      noWorseThanReleased('perCpuSecond', 'more'),
    ],
    measure(system, { quick }) {
      const plan = { ...FX_PLAN, subscribe: system.hasSelectors ? subscribe : 'exact' };
      return measureFanOut(system, plan, FX_EVENTS[quick ? 'quick' : 'full'], quick);
    },
  };
}

export const fx = prices('fx', 'fx/*', '`fx/*`');
export const fxExact = {
  ...prices('fx-exact', 'exact', 'each of them by name'),
  servers: ['floor', 'millrace', 'nats'],
};

const TLS_PEERS = ['nats', 'centrifugo', 'uwebsockets', 'uwebsockets-batched', 'deepstream', 'socket.io'];

export const fxTls: Workload = {
  name: 'fx-tls',
  summary: '`fx` over `wss://`. Millrace runs beside itself over `ws://`.',
  columns: { perCpuSecond: THROUGHPUT_COLUMNS.perCpuSecond, share: 'Share of plain', ...FAN_OUT_COLUMNS },
  targets: [
    { metric: 'share', atLeast: 0.5 },
    ...TLS_PEERS.map((peer) => ({ metric: 'perCpuSecond', over: peer, atLeast: 1 })),
  ],
  servers: ['millrace', ...TLS_PEERS],
  measure(system, { quick }) {
    const plain = { ...FX_PLAN, subscribe: system.hasSelectors ? 'fx/*' : 'exact' };
    const [secure, events] = [{ ...plain, tls: true }, FX_EVENTS[quick ? 'quick' : 'full']];
    if (system.dialect !== 'millrace') return measureFanOut(system, secure, events, quick);
    return compareFanOut([system, plain], [system, secure], events, quick);
  },
};
