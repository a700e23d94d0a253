import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { afterTest } from '../support/cleanup.js';
import { connect } from '../support/nodes.js';

const RECORDS = 20;

/** A reader of the feed `small` or `large`. It is an array of the time at which each value that it shows was written. */
export async function startReader(target, feed) {
  const shown = new Float64Array(RECORDS);
  await (await connect(target)).records.watch(`${feed}/*`, ({ index, at }) => (shown[index] = at)).ready;
  return shown;
}

/** Like `startReader`, with a handler that blocks its thread. */
export async function startBusyReader({ url }, feed, handlerMs) {
  const shown = new Float64Array(new SharedArrayBuffer(8 * RECORDS));
  const workerData = { url, selector: `${feed}/*`, handlerMs, shown };
  const worker = new Worker(new URL('reader.js', import.meta.url), { workerData });
  afterTest(() => worker.terminate());
  await once(worker, 'message');
  return shown;
}

/**
 * Changes the twenty records of each feed 1,000 times a second in all, by about 50 bytes in `small` and 900 in `large`.
 * Resolves to the greatest age of a value that each of `readers` showed, from the first write on.
 */
export async function greatestAges({ records }, readers, forMs) {
  const ages = Object.fromEntries(Object.keys(readers).map((key) => [key, 0]));
  const startedAt = Date.now();
  for (let at = startedAt, written = 0; at < startedAt + forMs; at = Date.now()) {
    for (; written < at - startedAt; written++) {
      const index = written % RECORDS;
      void records.set(`small/${index}`, { index, at, written });
      void records.set(`large/${index}`, { index, at, written, noise: randomBytes(830) });
    }
    for (const [key, shown] of Object.entries(readers)) {
      ages[key] = Math.max(ages[key], at - Math.max(startedAt, Math.min(...shown)));
    }
    await sleep(10);
  }
  return ages;
}
