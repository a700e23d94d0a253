// Helpers that the checkers share. Every checker takes plain data and returns violations: sentences that start with
// their kind and a colon.

/** The error codes that guarantee that a write or an event had no effect. */
const REFUSALS = ['UNAVAILABLE', 'TIMEOUT'];

export const isConfirmed = ({ outcome }) => outcome === 'confirmed';
export const isRefused = ({ outcome }) => outcome === 'DENIED' || REFUSALS.includes(outcome);

/**
 * Whether the operation was in flight during `loss`, the period whose data Redis lost. Only such an operation may be
 * missing after it was confirmed. On Redis Cluster, its `name` must also have been on the primary that failed.
 */
export function mayBeLost({ sentAt, settledAt, name, hasEventHistory }, loss) {
  return isTouchedBy(loss, hasEventHistory ? 'history' : 'record', name) && sentAt <= loss.to && settledAt >= loss.from;
}

export function isTouchedBy(loss, kind, name) {
  return loss !== undefined && (loss.covers?.(kind, name) ?? true);
}

export function duplicatesIn(ids) {
  const seen = new Set();
  return ids.filter((id) => seen.has(id) || !seen.add(id));
}

/**
 * `arrived` holds some of the operations in `sent`, in the order in which they took effect. Returns the operations that
 * took effect after a later one of the same stream.
 */
export function outOfOrder(sent, arrived, streamOf) {
  const places = new Map(sent.map((operation, place) => [operation, place]));
  const latest = new Map();
  return arrived.filter((operation) => {
    const stream = streamOf(operation);
    if (places.get(operation) < latest.get(stream)) return true;
    latest.set(stream, places.get(operation));
    return false;
  });
}

/** Checks that every operation has settled, either confirmed or with an error code that a fault explains. */
export function checkOutcomes(operations, moreCodes = []) {
  const expected = ['confirmed', 'OUTCOME_UNKNOWN', ...REFUSALS, ...moreCodes];
  return operations
    .filter(({ outcome }) => !expected.includes(outcome))
    .map(({ id, outcome }) => (outcome ? `error: ${id} failed with ${outcome}` : `unsettled: ${id} has no outcome`));
}
