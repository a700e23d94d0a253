/** Milliseconds since 1970, with fractions. */
export type Clock = () => number;

const SETTING_MS = 3;

/**
 * A steady clock, set by the wall clock now. `performance.timeOrigin` will not do: processes that were started on either
 * side of a suspend, or of a step of the wall clock, disagree by that much.
 */
export function setClock(): Clock {
  // `Date.now()` rounds down, so the largest difference is the one just after it ticks.
  let origin = 0;
  const until = performance.now() + SETTING_MS;
  while (performance.now() < until) origin = Math.max(origin, Date.now() - performance.now());
  return () => origin + performance.now();
}
