import assert from 'node:assert/strict';
import { collect, connect, dial, startNode } from '../support/nodes.js';
import { message, openRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { byName } from './support.js';

// A busy machine can only make these slower, so each asserts the least time that something takes.

async function msToSend(clients, count, data = 0) {
  const began = performance.now();
  for (const client of clients) for (let n = 0; n < count; n++) client.events.emit('a', data);
  await Promise.all(clients.map((client) => client.flush()));
  return performance.now() - began;
}

describe('A rate limit', () => {
  it('slows a sender down, and loses or reorders nothing', async () => {
    const node = await startNode({ auth: byName, limits: { messagesPerSecond: 2000 } });
    const seen = await collect(node.client(), 'a');
    const ada = await connect(node, { token: 'ada' });
    const numbers = Array.from({ length: 3000 }, (_, n) => n);
    const began = performance.now();
    for (const n of numbers) ada.events.emit('a', n);
    await until(() => seen.data.length === numbers.length);
    assert.ok(performance.now() - began > 450);
    assert.deepEqual([seen.data, ada.errors, ada.statuses], [numbers, [], ['open']]);
  });

  it("is shared by a user's connections", async () => {
    const node = await startNode({ auth: byName, limits: { messagesPerSecond: 200 } });
    const tabs = await Promise.all([1, 2, 3].map(() => connect(node, { token: 'ada' })));
    assert.ok((await msToSend(tabs, 100)) > 450);
  });

  it("counts bytes, and lets a message through that is larger than a second's worth", async () => {
    const node = await startNode({ auth: byName, limits: { bytesPerSecond: 100_000 } });
    assert.ok((await msToSend([await connect(node, { token: 'ada' })], 1, 'x'.repeat(150_000))) > 450);
  });

  it('is not refilled by reconnecting, and counts what is sent behind Hello', async () => {
    const node = await startNode({ auth: byName, limits: { bytesPerSecond: 100_000 } });
    const began = performance.now();
    for (let round = 0; round < 2; round++) {
      const raw = await openRaw(node);
      raw.sendBytes(message('Hello', { token: 'ada' }), message('Event', 'a', 'x'.repeat(80_000)), message('Flush', 1));
      await raw.next('Ok');
      await node.disconnect('ada');
    }
    assert.ok(performance.now() - began > 550);
  });

  it('is set per user, and holds up nobody else', async () => {
    const messagesPerSecond = ({ user }) => (user.id === 'feed' ? undefined : 1);
    const node = await startNode({ auth: byName, limits: { messagesPerSecond } });
    const seen = await collect(node.client(), 'slow');
    const ada = await openRaw(node);
    ada.sendBytes(
      message('Hello', { token: 'ada' }),
      ...Array.from({ length: 100 }, () => message('Event', 'slow', 0)),
    );
    await until(() => seen.data.length > 0);
    await msToSend([await connect(node, { token: 'feed' })], 5000);
    assert.ok(seen.data.length < 50);
  });

  it('does not keep a lost connection alive for the sake of its backlog', async () => {
    const node = await startNode({ auth: byName, limits: { messagesPerSecond: 1 } });
    const backend = node.client();
    const members = () => backend.presence.list('$online').then((all) => all.map(({ id }) => id));
    const ada = await openRaw(node);
    ada.sendBytes(message('Hello', { token: 'ada' }), ...Array.from({ length: 100 }, () => message('Event', 'a', 0)));
    await until(async () => (await members()).includes('ada'));
    ada.tcp.resetAndDestroy();
    await until(async () => !(await members()).includes('ada'));
  });

  it('admits nobody whose rate cannot be worked out', async () => {
    const node = await startNode({ limits: { messagesPerSecond: () => 'ten' } });
    const client = dial(node);
    assert.equal((await until(() => client.error)).code, 'UNAVAILABLE');
    assert.ok(node.logs.some(({ failure }) => /messagesPerSecond must return a number/.test(failure)));
  });
});
