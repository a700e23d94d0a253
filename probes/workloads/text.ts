// Fan-out to subscribers that read text, which a node has to translate from the binary protocol.
import { underLoad } from '../bench/load.ts';
import { costsEach, isFaulty, runRounds, summarize } from '../bench/rounds.ts';
import { readPeakMb } from '../bench/usage.ts';
import type { Workload } from '../bench/workload.ts';
import { FX_EVENTS, FX_PLAN } from './fx.ts';

/** Slow enough that each delivery is a write of its own. */
const TRICKLE = { perSecond: 100, events: { full: 50, quick: 10 } };
const TRICKLE_PACE = { full: { warmUpMs: 2000, measureMs: 0 }, quick: { warmUpMs: 0, measureMs: 0, minRounds: 1 } };

function asText(format: 'json' | 'sse', subscribers: string): Workload {
  const peer = `centrifugo-${format}`;
  return {
    name: `${format}-fx`,
    summary: `\`fx\` to ${subscribers}: in bursts, and one price at a time. The provider sends JSON over a WebSocket.`,
    columns: {
      perCpuSecond: 'Deliveries per CPU second',
      ms: 'ms',
      trickleMicros: 'CPU µs for a lone delivery',
      bytesPerDelivery: 'Bytes each',
      peakMb: 'Peak MB',
    },
    targets: [
      { metric: 'perCpuSecond', over: peer, atLeast: 1 },
      { metric: 'trickleMicros', over: peer, atMost: 1 },
    ],
    servers: ['millrace', 'centrifugo'],
    slowOnPeers: true,
    variantsOf: (server) => [
      { ...server, dialect: `${server.dialect}-${format}`, name: server.folder ? server.name : peer },
    ],

    measure(system, { quick }) {
      const size = quick ? 'quick' : 'full';
      const plan = { ...FX_PLAN, subscribe: 'fx/*', setup: { needsHttp: format === 'sse' } };
      return underLoad(system, plan, async (load, { pids }) => {
        const bursts = summarize(await runRounds(() => load.round(FX_EVENTS[size]), quick));
        if (isFaulty(bursts)) return bursts;
        const runTrickle = () => load.round(TRICKLE.events[size], TRICKLE);
        const trickle = summarize(await runRounds(runTrickle, quick, TRICKLE_PACE[size]));
        if (isFaulty(trickle)) return trickle;
        return {
          ...bursts,
          perCpuSecond: (1000 * Number(bursts.deliveries)) / bursts.cpuMs,
          trickleMicros: costsEach(trickle)['cpuMicrosEach'],
          peakMb: readPeakMb(pids),
        };
      });
    },
  };
}

export const textFanOut = [
  asText('json', 'WebSockets that speak JSON'),
  asText('sse', 'streams of server-sent events'),
];
