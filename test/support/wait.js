import { setTimeout as sleep } from 'node:timers/promises';

const POLL_MS = 2;

/** Resolves with the first truthy result of `condition`, which may be async. Rejects after `deadlineMs`. */
export async function until(condition, deadlineMs = 10_000) {
  const deadline = performance.now() + deadlineMs;
  for (;;) {
    const result = await condition();
    if (result) return result;
    if (performance.now() > deadline) throw new Error(`Still false after ${deadlineMs} ms: ${condition}`);
    await sleep(POLL_MS);
  }
}
