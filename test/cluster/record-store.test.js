import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { lastWrite, loggedNames, logging, namesOf, scanAll } from '../storage/stores.js';
import { afterTest } from '../support/cleanup.js';
import { connect } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';
import { commitAll, entryOf, load, openRedisStore, settle, updateOf } from './stores.js';
import { clusterOn, operate, ownRedis, range, sharedRedis } from './support.js';

const NAMES = ['accounts/a', 'accounts/b', 'accounts/{c}'];
const OPTIONS = { topics: [{ match: 'accounts/*', changes: {} }] };

function loggedUpdate(store, name, next) {
  return updateOf(store, name, next, { ...(store.topics.hasChanges && logging(next)), lastWrites: [lastWrite('ada')] });
}

describe('the record store in Redis', () => {
  const redis = sharedRedis();
  let prefix;
  let store;
  let operator;
  beforeEach(async () => {
    prefix = randomUUID();
    store = await openRedisStore(redis, prefix, OPTIONS);
    operator = operate(redis);
  });

  it('stores a transaction with more events than Lua can unpack', async () => {
    const options = { topics: [{ match: 'news', history: { size: 10_000 } }], limits: { transactionParts: 10_000 } };
    const client = await connect(await clusterOn(redis, options).start());
    const received = [];
    await client.events.subscribe('news', (serial) => received.push(serial)).ready;
    await client.transaction((tx) => [tx.set('edition', 1), ...range(4500).map((serial) => tx.emit('news', serial))]);
    await until(() => received.length >= 4500);
    assert.deepEqual(received, range(4500));
  });

  const dump = async (on = operator) => {
    const keys = (await on.keys(`${prefix}:*`))
      .filter((key) => /:(entry:|value:|writes:|changes:|names|expiry)/.test(key))
      .sort();
    return Promise.all(keys.map(async (key) => [key, await on.dumpBuffer(key)]));
  };
  const setAll = (on, value) => () =>
    NAMES.map((name) => loggedUpdate(on, name, entryOf(value, { expiresAt: 1000 + value })));

  it('stores the records of a commit with their logged changes and expiry times', async () => {
    for (const value of [1, 2]) assert.equal(await settle(store, setAll(store, value)), undefined);
    assert.deepEqual(await load(await openRedisStore(redis, prefix), NAMES), [2, 2, 2]);
    assert.deepEqual(await loggedNames(store, store.topics), [...NAMES, ...NAMES]);
    const expiries = () => operator.zrange(`${prefix}:expiry`, 0, -1, 'WITHSCORES');
    assert.deepEqual(
      await expiries(),
      NAMES.flatMap((name) => [name, '1002']),
    );
    await settle(store, () => [updateOf(store, NAMES[0], entryOf()), updateOf(store, NAMES[1], entryOf(3))]);
    assert.deepEqual(await expiries(), [NAMES[2], '1002']);
    assert.deepEqual(namesOf(await scanAll(store)), NAMES.slice(1));
  });

  it('stores nothing of a commit if one of its records has changed, and gives the entries of all', async () => {
    await settle(store, setAll(store, 1));
    const other = await openRedisStore(redis, prefix);
    await settle(other, () => [updateOf(other, NAMES[2], entryOf(5))]);
    const before = await dump();
    const [entries] = await commitAll(store, [setAll(store, 2)()]);
    assert.deepEqual(
      entries.map(({ value }) => value.decoded),
      [1, 1, 5],
    );
    assert.deepEqual(await dump(), before);
  });

  for (const kind of ['names', 'expiry', 'changes:log', 'changes:epochs', 'writes:0', `entry:${NAMES[2]}`]) {
    it(`fails only the commit that meets a key of the wrong type as ${kind}, and stores no part of it`, async () => {
      await load(store, NAMES);
      await settle(store, () => [updateOf(store, 'other', entryOf(0))]);
      const key = `${prefix}:${kind}`;
      await operator.del(key);
      await operator.sadd(key, 'mine');
      const commit = setAll(store, 1)().map((update) => ({
        ...update,
        lastWrites: ['ada', 'bo'].map((id) => lastWrite(id)),
      }));
      const [failed, stored] = await commitAll(store, [commit, [updateOf(store, 'other', entryOf(1))]]);
      assert.deepEqual([failed.code, stored], ['UNAVAILABLE', undefined]);
      const others = ['entry:other', 'names'].map((each) => `${prefix}:${each}`);
      assert.deepEqual(
        (await dump()).map(([name]) => name),
        [...new Set([key, ...others])].sort(),
      );
    });
  }

  it('refuses a whole commit while Redis is full, even after a deletion, unless it only deletes', async () => {
    const full = await ownRedis();
    const [own, manager] = [await openRedisStore(full, prefix, OPTIONS), operate(full)];
    await settle(own, setAll(own, 1));
    await manager.config('SET', 'maxmemory', 1);
    const before = await dump(manager);
    const remove = (name) => loggedUpdate(own, name, entryOf());
    const mixed = () => [remove(NAMES[1]), updateOf(own, NAMES[2], entryOf(2))];
    assert.match((await settle(own, mixed)).message, /OOM/);
    assert.deepEqual(await dump(manager), before);
    assert.equal(await settle(own, () => NAMES.map(remove)), undefined);
    assert.deepEqual(await scanAll(own), []);
  });

  it('takes a commit of more records and writers than Lua can unpack @slow', async () => {
    const names = range(9000).map((n) => `many/${n}`);
    const lastWrites = range(9000).map((n) => lastWrite(n));
    const make = () => names.map((name, n) => updateOf(store, name, entryOf(n), n === 0 && { lastWrites }));
    assert.equal(await settle(store, make), undefined);
    assert.deepEqual(namesOf(await scanAll(store)), names.toSorted());
    // The record's head has the newest.
    assert.equal(await operator.hlen(`${prefix}:writes:0`), 8999);
  });

  it('lets nodes whose commits overlap in different orders all make progress', async () => {
    await settle(store, setAll(store, 0));
    const stores = [store, await openRedisStore(redis, prefix), await openRedisStore(redis, prefix)];
    const add = (on, name) => updateOf(on, name, entryOf((on.peek(name).value?.decoded ?? 0) + 1));
    await Promise.all(
      stores.map(async (on, index) => {
        for (const _ of range(50)) await settle(on, () => [add(on, NAMES[index]), add(on, NAMES[(index + 1) % 3])]);
      }),
    );
    assert.deepEqual(await load(store, NAMES), [100, 100, 100]);
  });

  it("keeps other nodes' writes waiting while one holds the turn, but not their reads, and not for ever", async () => {
    store = await openRedisStore(redis, prefix, { limits: { ruleMs: 1500 } });
    const other = await openRedisStore(redis, prefix);
    const hold = () => settle(store, () => [updateOf(store, 'doc', undefined, { turn: 'hold' })]);
    const write = (on, value) => settle(on, () => [updateOf(on, 'doc', entryOf(value))]);
    await hold();
    assert.deepEqual(await load(other, ['doc']), [undefined]);
    assert.deepEqual(await commitAll(other, [[updateOf(other, 'doc', entryOf(2))]]), ['again']);
    await write(store, 1);
    await write(other, 2);

    const heldAt = performance.now();
    await hold();
    await write(other, 3);
    assert.ok(performance.now() - heldAt > 1900);
    assert.deepEqual(await load(store, ['doc']), [3]);
  });

  it('ignores a commit of a lost connection that arrives after the node has asked again', async () => {
    const proxy = await startProxy(redis);
    const shaky = await openRedisStore(proxy, prefix);
    await load(shaky, ['doc']);
    const { bus } = shaky;
    const [id, run] = [await operator.hget(bus.linksKey, bus.node), bus.run];
    let late;
    bus.run = (script, keys, input, answer) => {
      late = [script.sha, keys.length, ...keys, bus.keyPrefix, bus.channelPrefix, bus.node, id, '', Buffer.from(input)];
      bus.run = run;
      queueMicrotask(() => answer(undefined, true));
    };
    assert.deepEqual(await commitAll(shaky, [[updateOf(shaky, 'doc', entryOf(1))]]), ['inDoubt']);
    proxy.cut();
    await until(() => bus.connectionNumber === 2 && bus.isUp);
    await load(shaky, ['doc']);
    await assert.rejects(operator.evalsha(...late), /the lease of this node is gone/);
    assert.deepEqual(await load(store, ['doc']), [undefined]);
  });

  it('reads and scans more large values than one reply holds @slow', async () => {
    const names = range(40).map((n) => `large/${n}`);
    const valueOf = (name) => name.padEnd(500_000);
    for (const name of names) await settle(store, () => [updateOf(store, name, entryOf(valueOf(name)))]);
    const { records } = await connect(await clusterOn(redis).start({ prefix }));
    const found = await Promise.all(names.map((name) => records.get(name)));
    assert.ok(found.every(({ value }, index) => value === valueOf(names[index])));
    const scanned = await scanAll(store, { bytes: 1_200_000 });
    assert.deepEqual(namesOf(scanned), names.toSorted());
    assert.ok(scanned.every(({ name, value }) => Buffer.from(value).includes(valueOf(name))));
  });

  it('has scripts that declare every key they touch', async () => {
    const monitor = await operator.monitor();
    afterTest(() => monitor.disconnect());
    const commands = [];
    monitor.on('monitor', (_time, args, source) => commands.push({ args, source }));
    const topics = [{ match: '**', changes: {}, history: {} }];
    const cluster = clusterOn(redis, { prefix, topics, limits: { repeatMs: 200 } });
    const clients = await Promise.all((await cluster.startMany(2)).map((node) => connect(node)));
    await clients[0].records.watch('**', () => {}).ready;
    const names = ['plain', '{1}/x', 'a/{}{2}', '}{'];
    const work = async (client, name) => {
      const { records } = client;
      await records.set(name, { n: 0, padding: 'x'.repeat(9000) }, { ttl: 5000 });
      for (const _ of range(10)) await records.patch(name, [{ op: 'increment', path: 'n' }]);
      await client.transaction((tx) => [tx.set(`${name}/more`, 1), tx.emit(name, 1)]);
      await records.list('**');
    };
    for (const name of names) {
      await Promise.all(clients.map((client) => work(client, name)));
      await clients[1].records.delete(name);
    }
    await until(() => commands.some(({ args }) => args[0] === 'UNLINK' && args[1].includes(':writes:')));

    const isOfRecords = (key) => /:(generations|names|expiry|changes:log)$/.test(key) && !key.includes(':history:');
    let [declared, checked] = [[], 0];
    for (const { args, source } of commands) {
      if (source !== 'lua') declared = args[0] === 'evalsha' ? args.slice(3, 3 + Number(args[2])) : [];
      if (source !== 'lua' || args[0] === 'SPUBLISH' || !declared.some(isOfRecords)) continue;
      for (const key of args.filter((arg) => arg.startsWith(prefix))) {
        assert.ok(declared.includes(key), `${args[0]} ${key}`);
        checked++;
      }
    }
    assert.ok(checked > 500);
  });
});
