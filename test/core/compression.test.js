import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { constants, deflateRawSync } from 'node:zlib';
import { WebSocket } from 'ws';
import { agreeOnCompression } from '../../dist/server/http/compression.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';
import { message } from '../support/wire.js';

const TEXT = 'the quick brown fox '.repeat(5000);

/** A socket that has agreed to compression, and `send(payload)` for a frame that claims to be compressed. */
async function openCompressed(node) {
  const socket = new WebSocket(node.url, 'millrace.v1');
  afterTest(() => socket.terminate());
  const [[{ socket: tcp }]] = await Promise.all([once(socket, 'upgrade'), once(socket, 'open')]);
  const frame = (payload) => Buffer.from([0xc2, 0xfe, payload.length >> 8, payload.length, 0, 0, 0, 0, ...payload]);
  return { socket, send: (...payloads) => tcp.write(Buffer.concat(payloads.map(frame))) };
}

const deflated = (bytes) => deflateRawSync(bytes, { finishFlush: constants.Z_SYNC_FLUSH }).subarray(0, -4);

describe('compression', () => {
  async function bytesDown(options, data) {
    const node = await startNode(options);
    const proxy = await startProxy(node);
    const [one, other] = [await collect(await connect(proxy), 'a'), await collect(await connect(proxy), 'a')];
    const before = proxy.bytes.down;
    (await connect(node)).events.emit('a', data);
    await until(() => one.data.length === 1 && other.data.length === 1);
    assert.deepEqual([one.data[0], other.data[0]], [data, data]);
    return (proxy.bytes.down - before) / 2;
  }

  it('is off unless asked for', async () => {
    assert.ok((await bytesDown({}, TEXT)) > TEXT.length);
  });

  it('shrinks what is above the threshold, and leaves the rest', async () => {
    assert.ok((await bytesDown({ compression: true }, TEXT)) < TEXT.length / 20);
    assert.ok((await bytesDown({ compression: { threshold: 2 * TEXT.length } }, TEXT)) > TEXT.length);
  });

  it('sends as it is what would only grow', async () => {
    assert.ok((await bytesDown({ compression: true }, new Uint8Array(randomBytes(50_000)))) <= 50_014);
  });

  it('keeps the order of a flood that inflates to many turns of input, behind a rule that waits', async () => {
    const node = await startNode({ compression: true, rules: [{ match: '**', read: true, emit: async () => true }] });
    const seen = await collect(await connect(node), 'n/*');
    const { send } = await openCompressed(node);
    const batches = Array.from({ length: 20 }, (_, batch) =>
      Buffer.concat(
        Array.from({ length: 2000 }, (__, index) =>
          message('Event', `n/${batch}`, [batch * 2000 + index, TEXT.slice(0, 60)]),
        ),
      ),
    );
    send(deflated(message('Hello', {})), deflated(Buffer.alloc(0)), ...batches.map(deflated));

    await until(() => seen.data.length === 40_000);
    assert.ok(seen.data.every(([number], index) => number === index));
  });

  for (const [what, payload, status] of [
    ['inflates past limits.batchBytes', deflated(Buffer.alloc(50_000_000)), 1009],
    ['is not deflated at all', Buffer.from('ffffffff', 'hex'), 1002],
  ]) {
    it(`closes a connection whose message ${what}, and no other`, async () => {
      const node = await startNode({ compression: true });
      const bystander = await connect(node);
      const { socket, send } = await openCompressed(node);
      send(payload);
      assert.equal((await once(socket, 'close'))[0], status);
      await bystander.flush();
      assert.deepEqual(bystander.statuses, ['open']);
    });
  }

  it('takes the first offer that it can meet', () => {
    const bitsFor = (offers) => agreeOnCompression(offers)?.windowBits;
    assert.equal(bitsFor('permessage-deflate; client_max_window_bits'), 15);
    assert.equal(
      bitsFor('x, permessage-deflate; server_max_window_bits=8, permessage-deflate;server_max_window_bits="10"'),
      10,
    );
    assert.equal(bitsFor('permessage-deflate; client_max_window_bits; client_max_window_bits'), undefined);
    assert.equal(bitsFor('permessage-deflate; level=9'), undefined);
    assert.equal(bitsFor(undefined), undefined);
  });
});
