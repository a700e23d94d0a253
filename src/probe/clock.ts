/** Milliseconds since 1970, with fractions. */
export type Clock = () => number;

/** Well below the latency of a message on loopback, so that two probes on one machine never seem to disagree. */
const PRECISION_MS = 0.01;
/** A machine that is too busy or too slow for that precision gets the best of this many ticks of the wall clock. */
const MAX_TICKS = 50;

/**
 * A monotonic clock that is set from the wall clock when this is called. `performance.timeOrigin` is no substitute: two
 * processes started before and after a suspend, or a step of the wall clock, disagree by its length.
 */
export function setClock(): Clock {
  let best = timeNextTick();
  for (let ticks = 1; ticks < MAX_TICKS && best.errorMs > PRECISION_MS; ticks++) {
    const next = timeNextTick();
    if (next.errorMs < best.errorMs) best = next;
  }
  const { origin } = best;
  return () => origin + performance.now();
}

/**
 * `Date.now()` rounds down, so it is exact only as it ticks. The tick lies between two readings of the monotonic clock,
 * which are far apart if the process lost its core in between.
 */
function timeNextTick(): { origin: number; errorMs: number } {
  let before = performance.now();
  const first = Date.now();
  for (;;) {
    const at = performance.now();
    const date = Date.now();
    const after = performance.now();
    if (date !== first) return { origin: date - after, errorMs: after - before };
    before = at;
  }
}
