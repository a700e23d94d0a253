// Every check takes plain data and returns violations: sentences that start with their kind and a colon.

/** The codes which promise that a write or an event had no effect. */
const REFUSALS = ['UNAVAILABLE', 'TIMEOUT'];

export const isConfirmed = ({ outcome }) => outcome === 'confirmed';
export const isRefused = ({ outcome }) => REFUSALS.includes(outcome);

/** Whether Redis may have stored `operation` within the time of which it lost its data. Nothing else excuses a loss. */
export function isExcused({ sentAt, settledAt }, loss) {
  return loss !== undefined && sentAt <= loss.to && settledAt >= loss.from;
}

export function repeatsIn(ids) {
  const seen = new Set();
  return ids.filter((id) => seen.has(id) || !seen.add(id));
}

/**
 * `arrived` holds some of `sent`, in the order in which they took effect. Returns those that came after a later one of the
 * same stream.
 */
export function overtaken(sent, arrived, streamOf) {
  const places = new Map(sent.map((operation, place) => [operation, place]));
  const latest = new Map();
  return arrived.filter((operation) => {
    const stream = streamOf(operation);
    if (places.get(operation) < latest.get(stream)) return true;
    latest.set(stream, places.get(operation));
    return false;
  });
}

/** Every promise has settled, and in a way that a fault explains. */
export function checkOutcomes(operations, moreCodes = []) {
  const expected = ['confirmed', 'OUTCOME_UNKNOWN', ...REFUSALS, ...moreCodes];
  return operations
    .filter(({ outcome }) => !expected.includes(outcome))
    .map(({ id, outcome }) => (outcome ? `error: ${id} failed with ${outcome}` : `unsettled: ${id} has no outcome`));
}
