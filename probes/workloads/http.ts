import { underNodeLoad } from '../bench/library-load.ts';
import { costsEach, runRounds, summarize } from '../bench/rounds.ts';
import type { Metrics, Workload } from '../bench/workload.ts';
import type { HttpRoute } from '../clients/http.ts';
import { onUws } from '../servers/transports.ts';

/** In the order they are run, since a read needs the record. `requests` are those of one round. */
const ROUTES: readonly { route: HttpRoute; title: string; requests: number }[] = [
  { route: 'emit', title: 'Emits', requests: 3200 },
  { route: 'batch', title: 'Batches', requests: 320 },
  { route: 'write', title: 'Writes', requests: 3200 },
  { route: 'read', title: 'Reads', requests: 3200 },
];

/** On one core, V8 takes a second or two to compile a route. Until then its requests cost up to twice as much. */
const PACE = {
  full: { warmUpMs: 2500 },
  quick: { warmUpMs: 120, measureMs: 60, minRounds: 1 },
};

export const http: Workload = {
  name: 'http',
  summary: '32 keep-alive connections: one event, a batch of 50, a write of a record and a read of it.',
  columns: Object.fromEntries(
    ROUTES.flatMap(({ route, title }) => [
      [`${route}PerSecond`, `${title} a second`],
      [`${route}CpuMicros`, `CPU µs per ${route}`],
    ]),
  ),
  targets: [
    { metric: 'batchPerSecond', over: 'deepstream', atLeast: 1 },
    ...['emit', 'write', 'read'].flatMap((route) => [
      { metric: `${route}CpuMicros`, over: 'node-http', atMost: 1.3 },
      { metric: `${route}CpuMicros`, of: 'millrace-uws', over: 'deepstream', atMost: 1 },
    ]),
  ],
  servers: ['node-http', 'millrace', 'deepstream'],
  // deepstream serves HTTP through uWebSockets.js, and a node's own port through Node's server.
  variantsOf: (server) => (server.folder ? [server, { ...onUws(server), name: `${server.name}-uws` }] : [server]),
  prepare: (install) => install('peer-packages'),
  measure: (system, { quick }) =>
    underNodeLoad(
      system,
      { needsHttp: true },
      ({ port }) => ['clients/http.js', system.dialect, `${port}`],
      async (runRound) => {
        let all: Metrics = { ms: 0, cpuMs: 0, lost: 0 };
        for (const { route, requests } of ROUTES) {
          const runOne = () => runRound(quick ? requests / 8 : requests, route);
          const metrics = summarize(await runRounds(runOne, quick, PACE[quick ? 'quick' : 'full']));
          const { perSecond, cpuMicrosEach } = costsEach(metrics);
          all = {
            ...all,
            ms: all.ms + metrics.ms,
            cpuMs: all.cpuMs + metrics.cpuMs,
            lost: all.lost + metrics.lost,
            loadBound: all.loadBound || metrics.loadBound,
            [`${route}PerSecond`]: perSecond,
            [`${route}CpuMicros`]: cpuMicrosEach,
          };
        }
        return all;
      },
    ),
};
