// What a write to a record costs a node, beside an event with the same name and value.
import { underLoad, type Load } from '../bench/load.ts';
import { costsEach, isFaulty, runAlternately, summarize } from '../bench/rounds.ts';
import type { Metrics, Workload } from '../bench/workload.ts';
import { withDataFolder } from '../servers/data-folder.ts';

const RECORDS = 1000;
const PLAN = { subscribers: 1, publishers: 1, topics: RECORDS, prefix: 'quote/', recordsEach: RECORDS };

/** The node keeps up with this rate, so each message is read and handled on its own. */
const STEADY = { perSecond: 5000, pace: { warmUpMs: 1000, measureMs: 3500 } };
/** A burst spreads the system calls over all its messages, which leaves the node's own work. */
const BURST = { perSecond: 0, pace: { warmUpMs: 1000, measureMs: 1000 } };

/** A round sends one message to each name. */
async function compare(events: Load, writes: Load, sending: typeof STEADY, quick: boolean): Promise<Metrics> {
  const { perSecond, pace } = sending;
  const [eventRounds, writeRounds] = await runAlternately(
    () => events.round(RECORDS, { perSecond }),
    () => writes.round(RECORDS, { perSecond }),
    quick,
    quick ? {} : pace,
  );
  const [event, write] = [summarize(eventRounds), summarize(writeRounds)];
  return {
    ...write,
    loadBound: false, // The metrics are the server's alone.
    writeMicros: costsEach(write)['cpuMicrosEach'],
    eventMicros: costsEach(event)['cpuMicrosEach'],
    costRatio: write.cpuMs / event.cpuMs,
  };
}

function writeCost(name: string, persist: boolean, atMost: number): Workload {
  return {
    name,
    family: 'write-cost',
    summary: `5,000 whole-value writes a second over 1,000 quotes with one reader, ${persist ? 'stored on disk' : 'kept in memory'}, beside the same as events. Then both in bursts of 1,000.`,
    columns: {
      costRatio: 'Write / event',
      writeMicros: 'CPU µs a write',
      eventMicros: 'CPU µs an event',
      burstCostRatio: 'In bursts: write / event',
      burstWriteMicros: 'µs a write',
      burstEventMicros: 'µs an event',
    },
    targets: [{ metric: 'costRatio', atMost }],
    servers: ['millrace'],

    measure(system, { quick }) {
      const node = withDataFolder(system);
      // Conflation is off, because the reader counts every version.
      const plan = { ...PLAN, setup: { options: { topics: [{ match: 'quote/*', persist, conflate: false }] } } };
      return underLoad(node, { ...plan, asEvents: true }, (events) =>
        underLoad(node, plan, async (writes) => {
          const burst = await compare(events, writes, BURST, quick);
          if (isFaulty(burst)) return burst;
          return {
            ...(await compare(events, writes, STEADY, quick)),
            burstCostRatio: burst['costRatio'],
            burstWriteMicros: burst['writeMicros'],
            burstEventMicros: burst['eventMicros'],
          };
        }),
      );
    },
  };
}

export const writeCosts = [writeCost('write-cost', false, 1.5), writeCost('write-cost-stored', true, 2)];
