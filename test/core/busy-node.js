// A node under constant load from a client of its own, as a process or a worker. It reports its URL once events flow.
import { parentPort } from 'node:worker_threads';
import { createServer } from 'millrace';

const server = createServer({ port: 0, data: false, log: { level: 'silent' } });
const { url } = await server.listen();
const client = server.client();

client.events.subscribe('exit', (code) => process.exit(code));
client.events.subscribe('close', () => void server.close({ drainMs: 0 }));
await client.events.subscribe('load', () => client.status === 'open' && client.events.emit('load', 'x'.repeat(100)))
  .ready;
for (let count = 0; count < 500; count++) client.events.emit('load', count);

if (parentPort) parentPort.postMessage(url);
else console.log(url);
