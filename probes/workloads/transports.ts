import { underLoad, type Load, type Round } from '../bench/load.ts';
import { costsEach, isFaulty, runRounds, summarize } from '../bench/rounds.ts';
import { readPeakMb } from '../bench/usage.ts';
import type { Workload } from '../bench/workload.ts';
import type { SystemUnderTest } from '../servers/system-under-test.ts';
import { transportsOf, withAndWithoutCompression } from '../servers/transports.ts';
import type { RelayedServer } from '../servers/relay.ts';
import { FX_EVENTS, FX_PLAN } from './fx.ts';

/** Slow enough that each delivery is a write of its own. */
const TRICKLE_PER_SECOND = 100;
const TRICKLE_EVENTS = { full: 80, quick: 15 };

/** A round whose `bytes` are those on the wire, and not those that the relay made of them. */
async function roundOnWire(load: Load, server: RelayedServer, events: number): Promise<Round> {
  const before = server.sentBytes();
  return { ...(await load.round(events)), bytes: server.sentBytes() - before };
}

export const transports: Workload = {
  name: 'transports',
  summary:
    '`fx` on a plain socket, over TLS, through uWebSockets.js and on the portable core: in bursts, and one price at a time.',
  columns: {
    perCpuSecond: 'Deliveries per CPU second',
    trickleMicros: 'CPU µs for a lone delivery',
    bytesPerDelivery: 'Bytes each',
    peakMb: 'Peak MB',
  },
  targets: [{ metric: 'perCpuSecond', of: 'millrace-wasm', under: 'millrace', atMost: 2 }],
  servers: ['millrace'],
  variantsOf: transportsOf,
  measure(system, { quick }) {
    const size = quick ? 'quick' : 'full';
    return underLoad(
      system,
      { ...FX_PLAN, subscribe: 'fx/*', tls: system.name.endsWith('-tls') },
      async (load, server) => {
        const bursts = summarize(await runRounds(() => load.round(FX_EVENTS[size]), quick));
        if (isFaulty(bursts)) return bursts;
        const trickle = await load.round(TRICKLE_EVENTS[size], { perSecond: TRICKLE_PER_SECOND });
        if (isFaulty(trickle)) return summarize([trickle]);
        return {
          ...bursts,
          perCpuSecond: (1000 * Number(bursts.deliveries)) / bursts.cpuMs,
          trickleMicros: (1000 * trickle.cpuMs) / trickle.deliveries,
          peakMb: readPeakMb(server.pids),
        };
      },
    );
  },
};

function compressed(name: string, topics: number, who: string): Workload {
  const plan = { publishers: 1, topics, prefix: 'quote/', recordsEach: 100 };
  const setup = { options: { topics: [{ match: 'quote/*', deltas: false, conflate: false, persist: false }] } };
  return {
    name: `compression-${name}`,
    summary: `Bursts of whole quotes to 100 subscribers ${who}, without and with \`compression\`.`,
    columns: { cpuMicrosEach: 'CPU µs each', bytesPerDelivery: 'Bytes each', peakMb: 'Peak MB' },
    targets: [],
    servers: ['millrace'],
    variantsOf: withAndWithoutCompression,
    measure: (system: SystemUnderTest<RelayedServer>, { quick }) =>
      underLoad(system, { ...plan, subscribers: quick ? 20 : 100, setup }, async (load, server) => {
        // Each round writes every record once.
        const metrics = summarize(await runRounds(() => roundOnWire(load, server, topics), quick));
        return { ...metrics, ...costsEach(metrics), peakMb: readPeakMb(server.pids) };
      }),
  };
}

export const compression = [
  compressed('shared', 100, 'who all hold the same 100 records'),
  compressed('own', 1000, 'who each hold 100 of 1,000 records, so that no two get the same batch'),
];
