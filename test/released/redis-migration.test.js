import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { operate, range, sharedRedis } from '../cluster/support.js';
import { afterTest } from '../support/cleanup.js';
import { spawnCli } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { current, needsReleased, released } from '../support/released.js';
import { until } from '../support/wait.js';
import { ready } from './support.js';

const INCREMENT = [{ op: 'increment', path: 'n' }];

describe('a Redis that released nodes wrote @slow', () => {
  needsReleased();
  const redis = sharedRedis();
  let options;
  let operator;
  beforeEach(() => {
    options = { redis: redis.url, prefix: randomUUID() };
    operator = operate(redis);
  });

  const format = () => operator.hget(`${options.prefix}:meta`, 'format');
  const oldKeys = () => operator.keys(`${options.prefix}:{*[0-9]}:record:[^x]*`);
  const flags = (url = redis.url) => ['--redis', url, '--prefix', options.prefix];

  /** Runs `work` with the records of a client of a released node, and stops that node. */
  async function withReleased(work) {
    const node = await released.startNode(options);
    const client = await released.connect(node);
    const result = await work(client.records);
    await client.close();
    await node.close({ drainMs: 0 });
    return result;
  }

  it('is refused and left as it is while one of them runs, and migrated once it has stopped', async () => {
    const keys = async () =>
      (await operator.keys(`${options.prefix}:*`)).filter((key) => !key.endsWith('renewed')).sort();
    await withReleased(async (records) => {
      await records.set('doc', { n: 1 });
      const before = await keys();
      await assert.rejects(current.startNode(options), { code: 'UNAVAILABLE', message: /earlier release.*Stop all/ });
      assert.deepEqual([await format(), await keys()], ['1', before]);
      assert.equal(await records.patch('doc', INCREMENT), 2);
    });
    const { records } = await current.connect(await current.startNode(options));
    assert.deepEqual(await records.get('doc'), { value: { n: 2 }, version: 2 });
    await assert.rejects(released.startNode(options), { message: /its data has format 2/ });
  });

  it('takes no write from one that was frozen until its lease ended @slow', async () => {
    const old = await released.spawnNode(['--port', '0', ...flags()]);
    const writer = await released.connect(old);
    await writer.records.set('doc', 1);
    old.child.kill('SIGSTOP');
    writer.records.set('doc', 'late').catch(() => {});
    const { records } = await current.connect(await current.startNode(options));
    old.child.kill('SIGCONT');
    await until(() => /its data has format 2/.test(old.stdout + old.stderr));
    assert.deepEqual(
      [await records.get('doc'), await operator.keys(`${options.prefix}:*:record:*`)],
      [{ value: 1, version: 1 }, []],
    );
  });

  it('is migrated by nodes that are killed midway, and then by three at once @slow', async () => {
    const names = [...range(3000).map((n) => `${n % 50}/${n}`), 'odd/{1}:record:x', 'é/😀'];
    await withReleased(async (records) => {
      await Promise.all(names.map((name, n) => records.set(name, { n, padding: 'x'.repeat(n % 100 ? 200 : 9000) })));
      await Promise.all(names.slice(0, 500).map((name) => records.patch(name, INCREMENT)));
      await Promise.all(names.slice(500, 600).map((name) => records.delete(name)));
    });
    const { stdout: exported } = await released.runCli(['export', ...flags()]);

    for (const _ of range(2)) {
      const left = (await oldKeys()).length;
      const slow = await startProxy(redis);
      slow.throttle(500_000);
      const node = spawnCli(['start', '--port', '0', ...flags(slow.url)]);
      afterTest(() => node.stop('SIGKILL'));
      await until(async () => (await oldKeys()).length < left);
      await node.stop('SIGKILL');
      slow.refuse();
      assert.equal(await format(), '1-to-2');
      await assert.rejects(released.startNode(options), { message: /its data has format 1-to-2/ });
    }
    assert.notDeepEqual(await oldKeys(), []);

    await Promise.all(range(3).map(() => current.startNode(options)));
    assert.deepEqual([await format(), await oldKeys()], ['2', []]);
    assert.equal((await current.runCli(['export', ...flags()])).stdout, exported);
  });

  /** Has a client send `write`, whose answer is lost, runs `meanwhile`, upgrades the node, and gives the outcome. */
  async function acrossUpgrade(write, meanwhile) {
    const old = await released.startNode(options);
    const link = await startProxy(old);
    const [writer, other] = [await released.connect(link), await released.connect(old)];
    const copy = await ready(other.records.open('doc'));
    link.silence('down');
    const outcome = write(writer.records).catch(({ code }) => code);
    await until(() => copy.version === 1);
    await meanwhile(other.records);
    link.refuse();
    await old.close({ drainMs: 0 });
    const node = await current.startNode({ ...options, port: old.port });
    link.restore();
    return [await outcome, await (await current.connect(node)).records.get('doc')];
  }

  it('still knows a write to a record that was deleted since', async () => {
    const outcomes = await acrossUpgrade(
      (records) => records.patch('doc', INCREMENT),
      (records) => records.delete('doc'),
    );
    assert.deepEqual(outcomes, [1, undefined]);
  });

  it('still cannot tell of a write that it had forgotten', async () => {
    // This is how format 1 leaves an entry that has had too many writers: without them, and with `forgottenAt` set.
    async function forgetWriters() {
      const [key] = await operator.keys(`${options.prefix}:*:record:doc`);
      const entry = await operator.getBuffer(key);
      entry.writeDoubleLE(Date.now(), 24);
      entry.writeUInt32LE(0, 32);
      await operator.set(key, Buffer.concat([entry.subarray(0, 36), entry.subarray(36 + 36 + 16)]));
    }
    const outcomes = await acrossUpgrade((records) => records.patch('doc', INCREMENT), forgetWriters);
    assert.deepEqual(outcomes, ['OUTCOME_UNKNOWN', { value: { n: 1 }, version: 1 }]);
  });

  it('keeps stamps, and a damaged record fails only its own requests', async () => {
    await withReleased((records) => Promise.all([records.set('good', 1), records.set('bad', 1)]));
    const entryOf = async (key) => operator.getBuffer((await operator.keys(`${options.prefix}*:${key}`))[0]);
    const stamp = (await entryOf('record:good')).readDoubleLE(8);
    await operator.set((await operator.keys(`${options.prefix}:*:record:bad`))[0], 'garbled');
    const { records } = await current.connect(await current.startNode(options));
    assert.equal((await entryOf('entry:good')).readDoubleLE(1), stamp);
    await assert.rejects(records.get('bad'), { code: 'UNAVAILABLE' });
    assert.deepEqual(await records.get('good'), { value: 1, version: 1 });
  });
});
