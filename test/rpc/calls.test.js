import assert from 'node:assert/strict';
import { getEventListeners, once } from 'node:events';
import { connect, dial, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';
import { provide, provideHeld } from './providers.js';

describe('a call', () => {
  let node;
  let caller;

  beforeEach(async () => {
    node = await startNode();
    caller = await connect(node);
  });

  it("gets the provider's result, and shows the provider who calls", async () => {
    await provide(node, 'echo', async (data, { user }) => ({ data, user }));
    const data = { bytes: new Uint8Array([1, 2]), at: new Date(5), list: [null] };
    assert.deepEqual(await caller.rpc.call('echo', data), { data, user: caller.user });
    assert.equal((await caller.rpc.call('echo')).data, null);
  });

  it('works in both directions with the client inside the server', async () => {
    const backend = node.client();
    await backend.rpc.provide('double', (number) => 2 * number).ready;
    await caller.rpc.provide('who', (_data, { user }) => user.id).ready;
    assert.deepEqual([await caller.rpc.call('double', 4), await backend.rpc.call('who')], [8, 'server']);
  });

  it('fails at once when nobody provides the name', async () => {
    await assert.rejects(caller.rpc.call('add'), { code: 'NO_PROVIDER', topic: 'add' });
  });

  it('goes to each provider in turn', async () => {
    for (const label of 'abc') await provide(node, 'who', () => label);
    const labels = await Promise.all(Array.from({ length: 6 }, () => caller.rpc.call('who')));
    assert.equal(labels.join(''), 'abcabc');
  });

  it('moves on from those who decline, and reaches each of them once', async () => {
    const asked = [];
    for (const label of 'ab') {
      await provide(node, 'job', (_data, { decline }) => {
        asked.push(label);
        decline();
        return 'ignored';
      });
    }
    await assert.rejects(caller.rpc.call('job'), { code: 'NO_PROVIDER', message: /took the call/ });
    assert.deepEqual(asked, ['a', 'b']);
    await provide(node, 'job', (data) => data);
    assert.deepEqual(await Promise.all([1, 2, 3].map((data) => caller.rpc.call('job', data))), [1, 2, 3]);
  });

  it('hears progress in order, and none after the result', async () => {
    let report;
    const { client } = await provide(node, 'count', (_data, { progress }) => {
      report = progress;
      for (const step of [1, 2, 3]) progress(step);
    });
    const steps = [];
    assert.equal(await caller.rpc.call('count', null, { onProgress: (step) => steps.push(step) }), null);
    report(4);
    await client.flush();
    await caller.flush();
    assert.deepEqual(steps, [1, 2, 3]);
  });

  it("gets the message of the provider's error and nothing else", async () => {
    const thrown = [Object.assign(new Error('Out of stock'), { secret: 1 }), 'Plain', Object.create(null), null];
    await provide(node, 'fail', function secretHandler(index) {
      throw thrown[index];
    });
    await provide(node, 'long', () => Promise.reject(new Error('x'.repeat(5_000_000))));
    const error = await caller.rpc.call('fail', 0).catch((failure) => failure);
    assert.deepEqual([error.code, error.message, error.topic], ['PROVIDER_ERROR', 'Out of stock', 'fail']);
    assert.doesNotMatch(`${error.stack} ${JSON.stringify(error)}`, /secret/);
    await assert.rejects(caller.rpc.call('fail', 1), { message: 'Plain' });
    for (const index of [2, 3]) await assert.rejects(caller.rpc.call('fail', index), { code: 'PROVIDER_ERROR' });
    await assert.rejects(caller.rpc.call('long'), { message: 'x'.repeat(2000) });
  });

  it('has one outcome when the answer comes after the timeout, and the provider is told', async () => {
    const { calls, client } = await provideHeld(node, 'slow');
    await assert.rejects(caller.rpc.call('slow', null, { timeout: 20 }), { code: 'TIMEOUT', topic: 'slow' });
    await until(() => calls[0]?.context.signal.aborted);
    calls[0].resolve('late');
    await client.flush();
    await caller.flush();
    assert.deepEqual([caller.errors, client.errors], [[], []]);
  });

  it('is cancelled by its signal, and is not sent if that has aborted already', async () => {
    const { calls, client } = await provideHeld(node, 'slow');
    const controller = new AbortController();
    const call = caller.rpc.call('slow', null, { signal: controller.signal });
    await until(() => calls.length === 1);
    const aborted = once(calls[0].context.signal, 'abort');
    controller.abort('Enough');
    await assert.rejects(call, { code: 'ABORTED', cause: 'Enough' });
    await aborted;
    await assert.rejects(caller.rpc.call('slow', null, { signal: controller.signal }), { code: 'ABORTED' });
    await caller.flush();
    await client.flush();
    assert.equal(calls.length, 1);
  });

  it('leaves no listener on a signal that outlives it', async () => {
    await provide(node, 'echo', (data) => data);
    const { signal } = new AbortController();
    await caller.rpc.call('echo', 1, { signal });
    assert.deepEqual(getEventListeners(signal, 'abort'), []);
  });

  it("is cancelled when the caller's connection ends, and is not sent again", async () => {
    const proxy = await startProxy(node);
    const roamer = await connect(proxy);
    const { calls, client } = await provideHeld(node, 'slow');
    const call = roamer.rpc.call('slow');
    await until(() => calls.length === 1);
    proxy.cut();
    await assert.rejects(call, { code: 'OUTCOME_UNKNOWN' });
    await until(() => calls[0].context.signal.aborted);
    await roamer.flush();
    await client.flush();
    assert.equal(calls.length, 1);
  });

  it('waits offline for its own timeout and no other, and is never sent after it', async () => {
    const proxy = await startProxy(node);
    const seen = [];
    await provide(node, 'note', (data) => seen.push(data));
    proxy.refuse();
    const roamer = dial(proxy, { offlineMs: 1 });
    const patient = roamer.rpc.call('note', 'patient');
    await assert.rejects(roamer.rpc.call('note', 'hasty', { timeout: 30 }), { code: 'TIMEOUT', message: /never sent/ });
    proxy.restore();
    await patient;
    await roamer.rpc.call('note', 'last');
    assert.deepEqual(seen, ['patient', 'last']);
  });

  it('fails as soon as its provider dies, and does not run again', async () => {
    const proxy = await startProxy(node);
    const mortal = await provideHeld(proxy, 'job');
    const call = caller.rpc.call('job', 'first', { timeout: 1e9 });
    await until(() => mortal.calls.length === 1);
    const seen = [];
    await provide(node, 'job', (data) => seen.push(data));
    proxy.refuse();
    await assert.rejects(call, { code: 'PROVIDER_LOST', topic: 'job' });
    await until(() => mortal.calls[0].context.signal.aborted);
    await caller.rpc.call('job', 'second');
    assert.deepEqual(seen, ['second']);
  });

  it('never takes the answer to a call from before the provider reconnected', async () => {
    const proxy = await startProxy(node);
    const { calls, handle, client } = await provideHeld(proxy, 'job');
    const first = caller.rpc.call('job');
    await until(() => calls.length === 1);
    proxy.cut();
    await assert.rejects(first, { code: 'PROVIDER_LOST' });
    await until(() => client.statuses.includes('reconnecting') && handle.status === 'live');
    const second = caller.rpc.call('job');
    await until(() => calls.length === 2);
    calls[0].resolve('old');
    calls[1].resolve('new');
    assert.equal(await second, 'new');
  });

  it('is finished by a provider that has closed its handle', async () => {
    const { calls, handle, client } = await provideHeld(node, 'job');
    const call = caller.rpc.call('job');
    await until(() => calls.length === 1);
    handle.close();
    await client.flush();
    await assert.rejects(caller.rpc.call('job'), { code: 'NO_PROVIDER' });
    calls[0].resolve('done');
    assert.equal(await call, 'done');
  });

  it('moves on when it crosses the closing of a handle', async () => {
    const proxy = await startProxy(node);
    const leaver = await provide(proxy, 'job', () => 'leaver');
    proxy.stall();
    leaver.handle.close();
    const call = caller.rpc.call('job');
    await caller.flush();
    await provide(node, 'job', () => 'other');
    proxy.restore();
    assert.equal(await call, 'other');
  });

  it('fails when the provider closes its client', async () => {
    const { calls, client } = await provideHeld(node, 'job');
    const call = assert.rejects(caller.rpc.call('job'), { code: 'PROVIDER_LOST' });
    await until(() => calls.length === 1);
    await client.close();
    await call;
    assert.ok(calls[0].context.signal.aborted);
  });

  it('is refused for a bad name or option', async () => {
    await assert.rejects(caller.rpc.call('a/*'), { code: 'INVALID_NAME' });
    await assert.rejects(caller.rpc.provide('a/*', () => {}).ready, { code: 'INVALID_NAME' });
    await assert.rejects(caller.rpc.provide('a').ready, { code: 'INVALID_OPTION' });
    for (const options of [null, { timeout: 0 }, { timeuot: 5 }, { signal: {} }, { onProgress: 1 }]) {
      await assert.rejects(caller.rpc.call('a', 1, options), { code: 'INVALID_OPTION' });
    }
  });
});
