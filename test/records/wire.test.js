import assert from 'node:assert/strict';
import { once } from 'node:events';
import { WebSocket, WebSocketServer } from 'ws';
import { readyStream } from '../http/support.js';
import { afterTest } from '../support/cleanup.js';
import { connect, startNode, startOnOwnPort } from '../support/nodes.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { decodeMessages } from '../support/wire.js';
import { becomes, history, open, watch } from './support.js';

const INCREMENT = [2, ['n'], 1];

/** Stands between clients and `node`, and sends on the bytes that `rewrite` gives for each of the node's messages. */
async function startFilter(node, rewrite) {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (near) => {
    const far = new WebSocket(node.url, near.protocol);
    const opened = once(far, 'open');
    near.on('message', (batch) => void opened.then(() => far.send(batch)));
    near.on('close', () => far.close());
    far.on('message', (batch) => {
      for (const bytes of decodeMessages(batch).map(rewrite)) if (bytes) near.send(bytes);
    });
  });
  await once(server, 'listening');
  afterTest(() => server.close());
  return `ws://127.0.0.1:${server.address().port}`;
}

describe('a client that misses an update', () => {
  for (const kind of ['a handle', 'a watch']) {
    it(`notices at the next one, and repairs the copy of ${kind}`, async () => {
      const node = await startNode();
      const writer = await connect(node);
      const reader = await connect(
        await startFilter(node, ({ name, fields, bytes }) => (name !== 'Patched' || fields[1] !== 2) && bytes),
      );
      await writer.records.set('doc', { n: 1 });
      const seen = kind === 'a handle' ? history(await open(reader, 'doc')) : (await watch(reader, '*')).calls;
      await until(() => seen.length === 1);
      for (const by of [10, 100]) await writer.records.patch('doc', [{ op: 'increment', path: 'n', by }]);
      await becomes(() => seen.map((call) => (call[1] ?? call).n), [1, 111]);
    });
  }
});

describe('a change with an operation that the reader does not know', () => {
  /** Changes the number of the increment that makes version 2, whose path and operand are the last four bytes. */
  const withUnknownOperation = ({ name, fields, bytes }) =>
    name === 'Patched' && fields[1] === 2 ? Buffer.from(bytes).fill(99, bytes.length - 5, bytes.length - 4) : bytes;

  /** Each resolves with a function that gives the latest `n` that the reader has. */
  const readers = {
    async 'a handle'(target) {
      const handle = await open(await connect(target), 'doc');
      return () => handle.status === 'live' && handle.get('n');
    },
    async 'a watch'(target) {
      const { values } = await watch(await connect(target), '*');
      return () => values.get('doc').n;
    },
    async 'a stream of server-sent events'(target) {
      const stream = await readyStream(target, 'records=doc');
      return () => stream.dataOf('record').at(-1).value.n;
    },
    async "the edge's own copy"(target) {
      await open(await connect(target), 'doc');
      const { records } = await connect(target);
      return async () => (await records.get('doc')).value.n;
    },
  };

  async function assertRepaired(reader, { viaEdge }) {
    const node = await startNode();
    const { records } = await connect(node);
    await records.set('doc', { n: 1 });
    const url = await startFilter(node, withUnknownOperation);
    // The stream is read over plain HTTP, whatever the origin's transport.
    const edge = viaEdge && (await startOnOwnPort({ upstream: { url } }));
    const read = await readers[reader](edge || url);
    // The first repair must not depend on a later change.
    await records.patch('doc', [{ op: 'increment', path: 'n', by: 10 }]);
    await becomes(read, 11);
    await records.patch('doc', [{ op: 'increment', path: 'n', by: 100 }]);
    await becomes(read, 111);
    if (edge) assert.equal(edge.logs.filter(({ msg }) => msg.startsWith('Attached')).length, 1);
  }

  for (const reader of ['a handle', 'a watch']) {
    it(`makes ${reader} fetch the record`, () => assertRepaired(reader, { viaEdge: false }));
  }

  for (const reader of Object.keys(readers)) {
    it(`makes ${reader} fetch the record through an edge`, () => assertRepaired(reader, { viaEdge: true }));
  }
});

describe('writes on the wire', () => {
  const hello = { key: 'the same on each connection' };

  it('are confirmed together, ahead of their changes', async () => {
    const raw = await connectRaw(await startNode());
    raw.send('Open', 1, 'doc');
    await Promise.all([raw.next('Snapshot'), raw.next('Ok')]);
    raw.socket.cork();
    for (const [id, previous] of [
      [2, 0],
      [3, 2],
      [4, 3],
    ])
      raw.send('Patch', id, 'doc', previous, 1, 0, 0, 0, ...INCREMENT);
    raw.socket.uncork();
    await until(() => raw.messages.length >= 4);
    assert.deepEqual(
      raw.messages.map(({ name }) => name),
      ['Ok', 'Replaced', 'Patched', 'Patched'],
    );
    assert.deepEqual(await raw.next('Ok'), [4, 3]);
  });

  it('are not applied again by an original that arrives after its repeat', async () => {
    const node = await startNode();
    const [old, fresh] = [await connectRaw(node, hello), await connectRaw(node, hello)];
    fresh.send('Patch', 1, 'doc', 0, 2, 50, 0, 0, ...INCREMENT);
    assert.deepEqual(await fresh.next('Ok'), [1, 1]);
    old.send('Patch', 1, 'doc', 0, 1, 0, 0, 0, ...INCREMENT);
    assert.deepEqual(await old.next('Skipped'), [1]);
    assert.deepEqual(await node.client().records.get('doc'), { value: { n: 1 }, version: 1 });
  });

  for (const [code, condition, rules] of [
    ['CONFLICT', [1, 1], undefined],
    ['DENIED', [0, 0], [{ match: 'doc', read: true, write: ({ before }) => before !== undefined }]],
  ]) {
    it(`stay refused with ${code} although a late original would now pass`, async () => {
      const node = await startNode({ rules });
      const [old, fresh] = [await connectRaw(node, hello), await connectRaw(node, hello)];
      fresh.send('Put', 1, 'doc', 0, 2, 50, ...condition, 'refused');
      assert.equal((await fresh.next('Fail'))[1], code);
      await node.client().records.set('doc', 'first');
      old.send('Put', 1, 'doc', 0, 1, 0, ...condition, 'refused');
      await until(() => old.messages.length > 0);
      assert.equal((await node.client().records.get('doc')).value, 'first');
    });
  }
});

describe('a whole-value write to a large record', () => {
  it('goes out as a delta unless it takes away most of the bytes', async () => {
    const node = await startNode();
    const types = [];
    const noteType = ({ name, bytes }) => {
      if (name === 'Patched' || name === 'Replaced') types.push(name);
      return bytes;
    };
    const { records } = await connect(node);
    const [kept, large, small] = [3000, 8000, 1000].map((length) => 'x'.repeat(length));
    await records.set('doc', { kept, large, small });
    const handle = await open(await connect(await startFilter(node, noteType)), 'doc');
    await records.set('doc', { kept, large });
    await records.set('doc', { kept });
    await becomes(() => handle.value, { kept });
    assert.deepEqual(types, ['Patched', 'Replaced']);
  });
});
