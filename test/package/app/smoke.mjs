// Starts a node and passes an event and a record through it. REDIS_URL makes it a node of a cluster, and
// TLS_CERT and TLS_KEY give it a certificate.
import assert from 'node:assert/strict';
import { createServer } from 'millrace';
import { createClient } from 'millrace/client';

const { REDIS_URL, TLS_CERT, TLS_KEY } = process.env;
const secure = TLS_CERT && { tls: { cert: TLS_CERT, key: TLS_KEY } };
const store = REDIS_URL ? { redis: REDIS_URL } : { data: './data' };
// The addon takes zlib from Node, and a missing symbol would show only when it is first called.
const server = createServer({ port: 0, compression: true, ...store, ...secure });
const { url } = await server.listen();
assert.equal(url.startsWith('wss:'), Boolean(secure));
const client = createClient(url);

const text = 'long enough to be compressed '.repeat(1000);
const received = new Promise((resolve) => client.events.subscribe('chat/*', resolve));
client.events.emit('chat/7', text);
assert.equal(await received, text);

await server.client().records.set('doc/1', { text });
assert.deepEqual((await client.records.get('doc/1')).value, { text });

await client.close();
await server.close({ drainMs: 0 });
console.log('passed');
