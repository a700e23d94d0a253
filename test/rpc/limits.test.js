import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { connectRaw, hex } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { provide, provideHeld } from './providers.js';

const nested = (depth) => (depth === 0 ? 0 : [nested(depth - 1)]);
const circular = {};
circular.self = circular;

describe('the limits on calls', () => {
  it('refuse data that is too large before any provider sees it', async () => {
    const node = await startNode({ limits: { valueBytes: 100 } });
    const { calls, client } = await provideHeld(node, 'job');
    await assert.rejects(client.rpc.call('job', 'x'.repeat(100)), { code: 'LIMIT_EXCEEDED', message: /valueBytes/ });
    assert.deepEqual(calls, []);
  });

  for (const [flaw, value] of [
    ['is circular', circular],
    ['is a little too large', 'x'.repeat(2000)],
    ['is far too large', 'x'.repeat(200_000)],
    ['is too deep', nested(70)],
    ['has a key that is refused', JSON.parse('{"__proto__": 1}')],
  ]) {
    it(`fail a call whose result ${flaw}, tell the provider, and leave its handles alone`, async () => {
      const node = await startNode({ limits: { valueBytes: 1000 } });
      const caller = await connect(node);
      // The node's first number for a call is also the id of this handle.
      const { client, handle } = await provide(node, 'job', (isSound) => (isSound ? 'sound' : value));
      await assert.rejects(caller.rpc.call('job', false), { code: 'PROVIDER_ERROR', message: /answer was refused/ });
      assert.equal(await caller.rpc.call('job', true), 'sound');
      assert.deepEqual([client.errors.length, handle.status], [1, 'live']);
    });

    it(`drop progress that ${flaw}, and let the call finish`, async () => {
      const node = await startNode({ limits: { valueBytes: 1000 } });
      const { client } = await provide(node, 'job', (_data, { progress }) => {
        progress(value);
        return 'done';
      });
      const steps = [];
      assert.equal(await client.rpc.call('job', null, { onProgress: (step) => steps.push(step) }), 'done');
      assert.deepEqual([steps, client.errors.length], [[], 1]);
    });
  }

  it('refuse a caller with too many pending, until one ends, and count apart from subscriptions', async () => {
    const node = await startNode({ limits: { pendingCalls: 3, subscriptions: 1 } });
    const caller = await connect(node);
    const { calls } = await provideHeld(node, 'job');
    const pending = [1, 2, 3].map((data) => caller.rpc.call('job', data));
    await assert.rejects(caller.rpc.call('job', 4), { code: 'LIMIT_EXCEEDED', message: /limits.pendingCalls/ });
    await caller.events.subscribe('news', () => {}).ready;
    await until(() => calls.length === 3);
    calls[0].resolve();
    await pending[0];
    pending.push(caller.rpc.call('job', 5));
    await until(() => calls.length === 4);
    for (const { resolve, data } of calls) resolve(data);
    assert.deepEqual(await Promise.all(pending), [null, 2, 3, 5]);
  });

  for (const [what, limits] of [
    ['calls', { pendingCalls: 1 }],
    ['bytes', { pendingCallBytes: 10 }],
  ]) {
    it(`pass over a provider that holds too many ${what}`, async () => {
      const node = await startNode({ limits });
      const [first, second] = [await connect(node), await connect(node)];
      const data = 'x'.repeat(20);
      const { calls } = await provideHeld(node, 'job');
      const held = first.rpc.call('job', data);
      await until(() => calls.length === 1);
      await assert.rejects(first.rpc.call('job', data), { code: 'LIMIT_EXCEEDED' });
      await assert.rejects(second.rpc.call('job', data), { code: 'UNAVAILABLE' });
      await provide(node, 'job', () => 'free');
      assert.deepEqual([await second.rpc.call('job', data), await second.rpc.call('job', data)], ['free', 'free']);
      calls[0].resolve();
      await held;
    });
  }

  describe('towards a provider that does not read', () => {
    const COUNT = 60;
    let node;
    let proxy;
    let slow;
    let outcomes;

    beforeEach(async () => {
      node = await startNode({ limits: { unsentBytes: 2 * 1024 * 1024 } });
      proxy = await startProxy(node);
      slow = await provide(proxy, 'job', () => 'slow');
      proxy.stall('down');
      const caller = await connect(node);
      const data = new Uint8Array(500_000);
      outcomes = Array.from({ length: COUNT }, () => caller.rpc.call('job', data).catch(({ code }) => code));
      await caller.flush();
    });

    it('hold calls back rather than disconnect it', async () => {
      proxy.restore();
      assert.deepEqual(await Promise.all(outcomes), Array(COUNT).fill('slow'));
      assert.deepEqual(slow.client.statuses, ['open']);
    });

    it('move the calls that it was never sent to another when it dies', async () => {
      await provide(node, 'job', () => 'other');
      proxy.refuse();
      const results = await Promise.all(outcomes);
      const lost = results.indexOf('other');
      assert.ok(lost > 0);
      assert.deepEqual(results, [...Array(lost).fill('PROVIDER_LOST'), ...Array(COUNT - lost).fill('other')]);
    });
  });
});

describe('a provider on the wire', () => {
  it('cannot answer a call that it was not given, or answer twice', async () => {
    const node = await startNode();
    const [caller, provider, stranger] = [await connect(node), await connectRaw(node), await connectRaw(node)];
    provider.send('Provide', 1, 'job');
    await provider.next('Ok');
    const call = caller.rpc.call('job', 5);
    const [number, ...rest] = await provider.next('Invoke');
    assert.deepEqual(rest, [1, caller.user, 5]);
    stranger.send('Return', number, 'forged');
    stranger.send('Flush', 1);
    await stranger.next('Ok');
    provider.send('Return', number, 'real');
    provider.send('Throw', number, 'again');
    assert.equal(await call, 'real');
  });

  it('fails the call with an answer that lacks its value or is not MessagePack', async () => {
    const node = await startNode();
    const [caller, provider] = [await connect(node), await connectRaw(node)];
    provider.send('Provide', 1, 'job');
    await provider.next('Ok');
    for (const [type, ...fields] of [['Return'], ['Return', hex('c1')], ['Throw', 5]]) {
      const call = caller.rpc.call('job');
      provider.send(type, (await provider.next('Invoke'))[0], ...fields);
      await assert.rejects(call, { code: 'PROVIDER_ERROR' });
      assert.equal((await provider.next('Fail'))[0], 0);
    }
  });
});
