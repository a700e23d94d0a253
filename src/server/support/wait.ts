/**
 * A step that is usually over at once and sometimes has to wait. Hot paths return this rather than a promise, so that
 * they cost no allocation and no turn of the microtask queue.
 */
export type Wait = Promise<void> | void;

/** Runs `step` after `wait`: at once if there is nothing to wait for. */
export function after(wait: Wait, step: () => Wait): Wait {
  return wait ? wait.then(step) : step();
}
