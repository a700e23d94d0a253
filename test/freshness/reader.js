// A reader in a thread of its own, so that a slow handler holds up neither the node nor the writer.
import { parentPort, workerData } from 'node:worker_threads';
import { createClient } from 'millrace/client';

const { url, selector, handlerMs, shown } = workerData;
const neverSet = new Int32Array(new SharedArrayBuffer(4));

const handle = createClient(url).records.watch(selector, ({ index, at }) => {
  Atomics.wait(neverSet, 0, 0, handlerMs);
  shown[index] = at;
});
await handle.ready;
parentPort.postMessage('ready');
