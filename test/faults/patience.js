import { setTimeout as sleep } from 'node:timers/promises';

/** For whatever is promised without a time. Only a run that fails waits this long. */
export const PATIENCE_MS = 45_000;
const POLL_MS = 50;

/** Resolves once `findViolations` gives none, or else with those of the first look that began after `deadline`. */
export async function violationsBy(deadline, findViolations) {
  for (;;) {
    const isLastLook = performance.now() > deadline;
    const violations = await findViolations();
    if (violations.length === 0 || isLastLook) return violations;
    await sleep(POLL_MS);
  }
}

/** Waits for the evidence that something has happened, and throws if none comes. */
export async function see(what, hasHappened) {
  const missing = await violationsBy(performance.now() + PATIENCE_MS, async () =>
    (await hasHappened()) ? [] : [what],
  );
  if (missing.length > 0) throw new Error(`No sign within ${PATIENCE_MS} ms that ${what}`);
}
