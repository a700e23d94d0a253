// Writes to records, and reads their changes as a feed. Its argument is the node's port. The detail of a round is what
// it does: `write`, `follow` (the same with a feed that must see every write) or `catch-up`.
import { entryPointIn } from '../servers/builds.ts';
import { orderOf, ORDERS } from './orders.ts';
import { serveRounds } from './serve-rounds.ts';
import type { Tally } from './tally.ts';

const library = entryPointIn(process.env['BENCH_BUILD']!, './client');
const { createClient } = (await import(library)) as typeof import('millrace/client');

const IN_FLIGHT = 500;

const [writer, reader] = [0, 1].map(() => createClient(`ws://127.0.0.1:${process.argv[2]}`));
await Promise.all([writer!.ready, reader!.ready]);
let written = 0;
let following: Promise<void> | undefined;
let followed: Tally;

async function write(count: number, onConfirmed?: () => void): Promise<void> {
  const last = written + count;
  const keepWriting = async () => {
    while (written < last) {
      const serial = ++written;
      await writer!.records.set(`orders/${serial % ORDERS}`, orderOf(serial));
      onConfirmed?.();
    }
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, keepWriting));
}

/** Each record's changes must come once and in order. */
function follow(from: string, currentTally: () => Tally) {
  const latest = new Float64Array(ORDERS);
  return reader!.records.changes<ReturnType<typeof orderOf>>(
    'orders/*',
    ({ value }) => {
      const { serial } = value!;
      currentTally().see(serial, latest[serial % ORDERS]!);
      latest[serial % ORDERS] = serial;
    },
    { from },
  );
}

serveRounds(async (tally, count, detail) => {
  if (detail === 'write') return write(count, () => tally.arrive());
  if (detail === 'follow') {
    followed = tally;
    await (following ??= follow('now', () => followed).ready);
    return write(count);
  }
  const feed = follow('start', () => tally);
  await tally.done;
  feed.close();
});
