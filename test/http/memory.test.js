import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { openSocket, readyStream, send } from './support.js';

const MIB = 1024 * 1024;
const LARGE = 'x'.repeat(1_000_000);

/** Sends the same request `count` times on one socket, and reads nothing. */
function pipelineUnread(node, line, count, headers = '') {
  const socket = openSocket(node);
  socket.write(`${line} HTTP/1.1\r\nHost: localhost\r\n${headers}\r\n`.repeat(count));
  return socket;
}

describe('large HTTP replies', () => {
  for (const path of ['/records/large', '/presence/room']) {
    it(`to GET ${path} that are not read cost the caller its connection, and nobody else`, async () => {
      const node = await startNode({ limits: { bufferedBytes: 8 * MIB } });
      const client = await connect(node);
      await client.records.set('large', LARGE);
      await client.presence.join('room', LARGE).ready;

      const socket = pipelineUnread(node, `GET ${path}`, 40);
      await until(() => node.logs.some(({ msg }) => /replies were not read \(limits.bufferedBytes\)/.test(msg)));
      assert.equal((await send(node, 'GET', path)).status, 200);
      socket.resume();
      await until(() => socket.destroyed);
      assert.ok(socket.bytesRead < 20 * LARGE.length);
    });
  }

  it('all reach callers who read them, though together they are more than limits.bufferedBytes', async () => {
    const node = await startNode({ limits: { bufferedBytes: 16 * MIB } });
    await (await connect(node)).records.set('large', LARGE);
    const replies = await Promise.all(Array.from({ length: 30 }, () => send(node, 'GET', '/records/large')));
    assert.ok(replies.every(({ body }) => body === LARGE));
  });
});

describe('streams of a large record that is patched', () => {
  const rows = Array.from({ length: 3000 }, (_, id) => ({ id, text: 'some text' }));

  async function patchUnder(options, count) {
    const node = await startNode(options);
    const { records } = await connect(node);
    await records.set('doc', { n: 0, rows });
    const streams = await Promise.all(Array.from({ length: 4 }, () => readyStream(node, 'records=doc')));
    await Promise.all(Array.from({ length: count }, () => records.patch('doc', [{ op: 'increment', path: 'n' }])));
    await until(() => streams.every((stream) => stream.dataOf('record').at(-1).version === count + 1));
    return streams.map((stream) => stream.dataOf('record'));
  }

  it('get the latest value, and not one for each patch', async () => {
    for (const seen of await patchUnder({}, 200)) {
      assert.ok(seen.length < 50, `${seen.length} values were sent`);
      for (const { version, value } of seen) assert.deepEqual(value, { n: version - 1, rows });
    }
  });

  it('get every version on a topic that does not conflate', async () => {
    for (const seen of await patchUnder({ topics: [{ match: 'doc', conflate: false }] }, 5)) {
      assert.deepEqual(
        seen.map(({ value }) => value.n),
        [0, 1, 2, 3, 4, 5],
      );
    }
  });
});

describe('a stream of more records than limits.connectionBytes can keep track of', () => {
  it('ends with a failure that names the limit', async () => {
    const node = await startNode({ limits: { connectionBytes: 4096 } });
    const stream = await readyStream(node, 'records=many/*');
    const { records } = await connect(node);
    await Promise.all(Array.from({ length: 100 }, (_, index) => records.set(`many/${index}`, index)));
    const [{ code, message }] = await stream.first(1, 'failure');
    assert.deepEqual([code, message.includes('limits.connectionBytes')], ['LIMIT_EXCEEDED', true]);
  });

  it('shares that limit with its selectors, and gets back what deleted records took', async () => {
    const node = await startNode({ limits: { connectionBytes: 4096 } });
    const stream = await readyStream(node, [...'abcdef'].map((name) => `records=${name}/*`).join('&'));
    const { records } = await connect(node);
    for (let index = 0; index < 10; index++) {
      await records.set(`a/${index}`, index);
      await stream.first(2 * index + 1, 'record');
      await records.delete(`a/${index}`);
      await stream.first(2 * index + 2, 'record');
    }
    await Promise.all(Array.from({ length: 20 }, (_, index) => records.set(`b/${index}`, index)));
    assert.equal((await stream.first(1, 'failure'))[0].code, 'LIMIT_EXCEEDED');
  });
});

describe('pipelined requests', () => {
  it('are not read without end while earlier ones are unanswered, and are all answered in order @slow', async () => {
    const node = await startNode();
    const provider = await connect(node);
    let [calls, release] = [0];
    const released = new Promise((resolve) => (release = resolve));
    await provider.rpc.provide('count', async () => {
      const number = ++calls;
      await released;
      return number;
    }).ready;

    const socket = pipelineUnread(node, `POST /rpc/count`, 2000, `Padding: ${'x'.repeat(1000)}\r\n`);
    await until(() => calls >= 64);
    for (let turn = 0; turn < 100; turn++) await provider.flush();
    assert.ok(calls < 500, `${calls} calls have begun`);

    release();
    let text = '';
    socket.setEncoding('utf8').on('data', (chunk) => (text += chunk));
    await until(() => text.endsWith('\r\n2000\n'));
    const numbers = Array.from(text.matchAll(/\r\n\r\n(\d+)\n/g), ([, number]) => Number(number));
    assert.deepEqual(
      numbers,
      Array.from({ length: 2000 }, (_, index) => index + 1),
    );
  });
});
