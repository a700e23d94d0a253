import assert from 'node:assert/strict';
import { collect, connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { connectRaw, frame, hex, message, Opcode, openRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';

const KIB = 1024;
const MIB = 1024 * KIB;
const closedAs = (node, reason) => node.logs.filter((entry) => entry.reason === reason);

/** Emits numbered events of 64 KiB, as fast as the client itself reads them back, until `isDone`. Returns how many. */
async function publishUntil(client, isDone) {
  let count = 0;
  await until(async () => {
    for (let batch = 0; batch < 4; batch++) client.events.emit('a', [count++, new Uint8Array(64 * KIB)]);
    await client.flush();
    return isDone();
  });
  return count;
}

async function subscribeRaw(node) {
  const raw = await connectRaw(node);
  raw.send('Subscribe', 1, 'a');
  await raw.next('Ok');
  return raw;
}

describe('a reader that stalls', () => {
  it('gets an unbroken run of events, then SLOW_READER and a gap, while others get everything', async () => {
    const node = await startNode({ limits: { unsentBytes: MIB } });
    const proxy = await startProxy(node);
    const [slow, healthy] = await Promise.all([connect(proxy), connect(node)]);
    const [some, all] = await Promise.all([collect(slow, 'a'), collect(healthy, 'a')]);
    proxy.stall('down');
    const count = await publishUntil(healthy, () => closedAs(node, 'slowReader').length > 0);
    proxy.restore();
    await until(() => some.gaps === 1);

    for (const { data } of [some, all])
      assert.deepEqual(
        data.map(([serial]) => serial),
        [...data.keys()],
      );
    assert.ok(some.data.length < count);
    assert.deepEqual([all.data.length, all.gaps], [count, 0]);
    assert.deepEqual(
      slow.errors.map(({ code }) => code),
      ['SLOW_READER'],
    );
  });

  it('loses nothing if it resumes within the limit', async () => {
    const node = await startNode({ limits: { unsentBytes: 64 * MIB } });
    const proxy = await startProxy(node);
    const [slow, sender] = await Promise.all([connect(proxy), connect(node)]);
    const seen = await collect(slow, 'a');
    proxy.stall('down');
    let rounds = 0;
    const count = await publishUntil(sender, () => ++rounds === 64);
    proxy.restore();
    await slow.flush();
    assert.deepEqual(
      seen.data.map(([serial]) => serial),
      [...Array(count).keys()],
    );
    assert.deepEqual(slow.statuses, ['open']);
  });

  it("is closed below its own limit when the node's budget runs out", async () => {
    const node = await startNode({ limits: { unsentBytes: 1024 * MIB, bufferedBytes: 2 * MIB } });
    (await subscribeRaw(node)).socket.pause();
    const healthy = await connect(node);
    const all = await collect(healthy, 'a');
    const count = await publishUntil(healthy, () => closedAs(node, 'overBudget').length > 0);
    assert.deepEqual([all.data.length, healthy.statuses], [count, ['open']]);
  });

  it('is closed as slow when all it has not read is the answers to its own pings', async () => {
    const node = await startNode({ limits: { unsentBytes: 64 * KIB } });
    const raw = await connectRaw(node);
    raw.socket.pause();
    const ping = frame(Buffer.alloc(125), { opcode: Opcode.Ping });
    await until(() => {
      if (!raw.socket.writableNeedDrain) raw.socket.write(Buffer.alloc(4000 * ping.length, ping));
      return closedAs(node, 'slowReader').length > 0;
    });
  });
});

describe('a peer that goes quiet', () => {
  it('is closed after two heartbeats that it does not answer, while those who answer stay', async () => {
    const node = await startNode({ heartbeatMs: 100 });
    const healthy = await connect(node);
    const raw = await connectRaw(node);
    const { closeCode, code, reconnect } = await raw.closed();
    assert.deepEqual([closeCode, code, reconnect], [4002, 'TIMEOUT', true]);
    assert.deepEqual(
      raw.messages.map(({ name }) => name),
      ['Heartbeat', 'Heartbeat', 'Bye'],
    );
    await healthy.flush();
    assert.deepEqual(healthy.statuses, ['open']);
  });

  it('is closed when it stops in the middle of a frame', async () => {
    const raw = await connectRaw(await startNode({ heartbeatMs: 100 }));
    raw.socket.write(frame(message('Event', 'a', 1)).subarray(0, -1));
    assert.equal((await raw.closed()).closeCode, 4002);
  });

  it('is closed when it never logs in', async () => {
    const raw = await openRaw(await startNode({ limits: { loginMs: 30 } }));
    const bye = await raw.closed();
    assert.deepEqual([bye.closeCode, bye.code], [4002, 'TIMEOUT']);
    assert.match(bye.message, /limits\.loginMs/);
  });

  it('is cut off when it ignores the goodbye', async function () {
    this.slow(12_000);
    const raw = await connectRaw(await startNode());
    raw.socket.pause();
    // Writing is how a peer that does not read finds out that the other end is gone.
    await until(() => {
      raw.sendBytes(hex('00'));
      return raw.isClosed;
    });
  });

  it('cannot fill the node with halves of messages', async () => {
    const node = await startNode({ limits: { bufferedBytes: 2 * MIB } });
    const healthy = await connect(node);
    const half = frame(message('Event', 'a', 'x'.repeat(900 * KIB))).subarray(0, 800 * KIB);
    for (let count = 0; count < 6; count++) (await connectRaw(node)).socket.write(half);
    await until(() => closedAs(node, 'overBudget').length >= 4);
    await healthy.flush();
    assert.deepEqual(healthy.statuses, ['open']);
  });
});

describe('peers that vanish', () => {
  it('in the middle of a fan-out leave their places to others, who get only their own events', async () => {
    const node = await startNode();
    const healthy = await connect(node);
    const all = await collect(healthy, 'a');
    const peers = await Promise.all(Array.from({ length: 20 }, () => subscribeRaw(node)));
    const count = await publishUntil(healthy, () => {
      for (const { socket } of peers.splice(0, 5)) socket.resetAndDestroy();
      return peers.length === 0;
    });

    const newcomers = await Promise.all(Array.from({ length: 20 }, () => connectRaw(node)));
    await healthy.events.emit('a', 'last', { confirm: true });
    for (const raw of newcomers) {
      raw.send('Flush', 1);
      await raw.next('Ok');
      assert.deepEqual(raw.messages, []);
    }
    assert.equal(all.data.length, count + 1);
  });
});
