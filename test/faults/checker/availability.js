import { isConfirmed } from './operations.js';

// A node takes at least 3 s to give up a silent primary. If that held up the other primaries' traffic, all that was sent
// in the first second would wait for 2 s or more. A busy machine delays some operations that long, but not all.
const EARLY_MS = 1000;
const STALLED_MS = 2000;

/**
 * Checks that each outage of some slots of a Redis Cluster left the others available: no operation on those failed, and
 * no kind of operation was held up.
 */
export function checkAvailability(history) {
  return history.outages.flatMap((outage) =>
    Object.entries(sparedBy(outage, history)).flatMap(([kind, operations]) => {
      const early = operations.filter(({ sentAt }) => sentAt < outage.from + EARLY_MS);
      const isStalled = early.length > 0 && early.every(({ sentAt, settledAt }) => settledAt - sentAt >= STALLED_MS);
      return [...checkAnswered(operations), ...(isStalled ? [`unavailable: ${kind} waited for other slots`] : [])];
    }),
  );
}

/** Checks that operations on slots that were up got the answer that they would get without any fault. */
export function checkAnswered(operations) {
  return operations
    .filter((operation) => !isConfirmed(operation) && operation.outcome !== 'DENIED')
    .map(({ id, name, outcome = 'no answer' }) => `unavailable: ${id} got ${outcome}, though ${name} was up`);
}

/**
 * By kind, the operations that were sent during an outage to slots that it does not cover. Writes to a record that all
 * users share are left out: on a busy machine their queue alone can outlast `limits.outageMs`.
 */
export function sparedBy({ from, to, covers }, { writes, locks, events, calls }) {
  const spared = (operations, kind) =>
    operations.filter(({ name, sentAt }) => sentAt >= from && sentAt <= to && !covers(kind, name));
  return {
    writes: spared(
      writes.filter(({ name, sender }) => name.endsWith(sender)),
      'record',
    ),
    locks: spared(locks, 'record'),
    'events with history': spared(
      events.filter(({ hasEventHistory }) => hasEventHistory),
      'history',
    ),
    'plain events': spared(
      events.filter(({ hasEventHistory }) => !hasEventHistory),
      'services',
    ),
    calls: spared(calls, 'services'),
  };
}
