import assert from 'node:assert/strict';
import { mock } from 'node:test';
import { MessageType } from '../../dist/protocol/codec.generated.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { openAdapter } from '../../dist/server/node/node.js';
import { createLog } from '../../dist/server/support/log.js';
import { decode, encode } from '../adapters/contract.js';
import { afterTest } from '../support/cleanup.js';
import { until } from '../support/wait.js';
import { clusterOn, loggedBytes, operate, range, redisWithLog, sharedRedis } from './support.js';

const INCREMENT = { type: MessageType.Patch, body: new Uint8Array(Buffer.concat([2, ['n'], 1].map(encode))) };
const REPEAT = { epoch: 2, age: 5 };

/** A node's adapter. `increment` gives the version, 'skipped', or the code of the refusal. */
async function openNode({ url }, prefix, limits) {
  const config = parseConfig({ redis: url, prefix, limits, log: { level: 'silent' } });
  const adapter = await openAdapter(config, createLog(config.log));
  afterTest(() => adapter.close());
  const { records } = adapter;
  records.deliverTo({ deliver() {} });
  return {
    count: () => new Promise((done) => records.read('counter', ({ value }) => done(decode(value).n))),
    increment: (seed, id, header) =>
      new Promise((done) => {
        const writer = {
          access: { check() {}, checkWrite() {} },
          user: { id: 'ada' },
          seed,
          writerId: String(seed).padEnd(16, '_'),
          onApplied: (_write, version) => done(version),
          onSkipped: () => done('skipped'),
          onRefused: (_write, error) => done(error.code),
        };
        const defaults = { name: 'counter', previous: 0, epoch: 1, age: 0, condition: 0, expected: 0 };
        records.write({ writer, id, ...defaults, ...INCREMENT, ...header });
      }),
  };
}

describe('deduplication in a cluster', () => {
  const redis = sharedRedis();

  it('stores as much for an increment after 3,000 writers as after one, and remembers the first', async () => {
    const logging = await redisWithLog();
    const node = await openNode(logging, 'millrace');
    await node.increment(1, 1);
    const few = await loggedBytes(logging, () => node.increment(2, 1));
    await Promise.all(range(3000).map((n) => node.increment(10 + n, 1)));
    const many = await loggedBytes(logging, () => node.increment(3, 1));
    assert.ok(few > 0 && many < few + 10, `${few} bytes, then ${many}`);
    assert.deepEqual([await node.increment(1, 1, REPEAT), await node.count()], [1, 3003]);
  });

  it('runs one script for a write to a cached record, whoever the writer is', async () => {
    const node = await openNode(redis, clusterOn(redis).prefix);
    await node.increment(1, 1);
    const operator = operate(redis);
    await operator.config('RESETSTAT');
    for (const n of range(20)) await node.increment(n % 10, 2 + n);
    assert.match(await operator.info('commandstats'), /cmdstat_mget:calls=20,/);
  });

  it("applies a repeat once after the nodes' clock has stepped an hour and another client has written", async () => {
    const { prefix } = clusterOn(redis);
    const operator = operate(redis);
    const nodes = await Promise.all(range(2).map(() => openNode(redis, prefix, { repeatMs: 4000 })));
    await nodes[0].increment(1, 1);
    const { now } = Date;
    const stepped = mock.method(Date, 'now', () => now() + 3_600_000);
    afterTest(() => stepped.mock.restore());
    await nodes[0].increment(2, 1);
    // The state changes when a node reports how old the last writes are.
    const state = () => operator.getBuffer(`${prefix}:generations`);
    const before = await state();
    await until(async () => !before.equals(await state()));
    for (const node of nodes) assert.equal(await node.increment(1, 1, REPEAT), 1);
    assert.equal(await nodes[1].count(), 2);
  });

  it('skips the writes after a refused one, and after one that it never saw', async () => {
    const node = await openNode(redis, clusterOn(redis).prefix);
    await node.increment(1, 1);
    const atFive = { condition: 1, expected: 5, previous: 1 };
    const chain = [node.increment(1, 2, atFive), node.increment(1, 3, { previous: 2 })];
    assert.deepEqual(await Promise.all(chain), ['CONFLICT', 'skipped']);
    assert.deepEqual([await node.increment(1, 9, { previous: 8 }), await node.count()], ['skipped', 1]);
  });

  it('forgets last writes after repeatMs, and a node with a longer one then says that it cannot tell', async () => {
    const { prefix } = clusterOn(redis);
    const operator = operate(redis);
    const hasty = await openNode(redis, prefix, { repeatMs: 300 });
    const sentAt = performance.now();
    await hasty.increment(1, 1);
    await hasty.increment(2, 1);
    await until(async () => (await operator.keys(`${prefix}:writes:*`)).length === 0);
    const age = Math.ceil(performance.now() - sentAt);
    assert.ok(age > 300);
    const patient = await openNode(redis, prefix, { repeatMs: 600_000 });
    assert.deepEqual([await patient.increment(1, 1, { epoch: 2, age }), await patient.count()], ['OUTCOME_UNKNOWN', 2]);
  });

  it('keeps last writes for the longest repeatMs of the nodes that wrote them', async () => {
    const { prefix } = clusterOn(redis);
    const operator = operate(redis);
    const [hasty, patient] = await Promise.all([100, 600_000].map((repeatMs) => openNode(redis, prefix, { repeatMs })));
    for (const writer of [1, 2]) {
      await patient.increment(writer, 1);
      await hasty.increment(writer, 1, { name: 'elsewhere' });
    }
    // The second field is the age that nodes have reported, which the hasty one would have ended two generations by.
    await until(async () => (await operator.getBuffer(`${prefix}:generations`)).readDoubleLE(8) > 300);
    assert.equal(await patient.increment(1, 1, { epoch: 2, age: 1000 }), 1);
  });
});
