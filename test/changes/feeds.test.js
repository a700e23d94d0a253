import assert from 'node:assert/strict';
import { connect } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { follow, gate, range, readAll, setAll, TOPICS } from './support.js';

const LOST = { code: 'POSITION_LOST' };

onEachTopology('a change feed', (start) => {
  async function setUp(options) {
    const { near, far } = await start({ topics: TOPICS, ...options });
    const [reader, writer] = await Promise.all([connect(near, { token: 'bo' }), connect(far, { token: 'ada' })]);
    return { near, far, reader, writer };
  }

  it('has every write and deletion under its selector, and resumes after any of them on any node', async () => {
    const { reader, writer } = await setUp();
    await writer.records.set('orders/0', 'before');
    const feed = await follow(reader, 'orders/*');
    const since = Date.now();
    await Promise.all([
      writer.records.set('orders/1', { n: 1 }),
      writer.records.patch('orders/1', [{ op: 'increment', path: 'n', by: 1 }]),
      writer.records.set('orders/1', 'refused', { ifVersion: 9 }).catch(() => {}),
      writer.records.delete('orders/1'),
      writer.records.delete('orders/1'),
      writer.records.set('orders/1/line', 'deeper'),
      writer.records.set('orders/plain', 'not logged'),
    ]);
    await reader.records.set('orders/é', null);
    await feed.reach(4);
    const common = { name: 'orders/1', user: 'ada', expired: false, last: true };
    assert.deepEqual(
      feed.changes.map(({ position: _position, time: _time, ...rest }) => rest),
      [
        { ...common, version: 1, value: { n: 1 } },
        { ...common, version: 2, value: { n: 2 } },
        { ...common, version: 0, value: undefined },
        { ...common, name: 'orders/é', user: 'bo', version: 1, value: null },
      ],
    );
    for (const [index, { position, time }] of feed.changes.entries()) {
      assert.ok(time >= since && time <= Date.now());
      assert.match(position, /^[\w.~-]{5,30}$/);
      assert.deepEqual(await readAll(writer, 'orders/*', { from: position }), feed.changes.slice(index + 1));
    }
    assert.deepEqual((await readAll(reader, 'orders/*', { from: 'start' })).slice(1), feed.changes);
  });

  it('waits for its handler, and gives one that throws the same change again', async () => {
    const { reader, writer } = await setUp();
    const blocked = gate();
    let failures = 0;
    const handler = async ({ value }) => {
      if (value.n === 0) await blocked;
      if (value.n !== 1 || failures++ > 0) return;
      value.n = 'altered';
      throw new Error('Not now');
    };
    const feed = await follow(reader, 'orders/1', { handler });
    await setAll(writer, 'orders/1', [{ n: 0 }, { n: 1 }, { n: 2 }]);
    await feed.reach(1);
    await reader.records.get('orders/1');
    assert.equal(feed.changes.length, 1);
    blocked.open();
    await feed.reach(4);
    assert.deepEqual(
      feed.values().map(({ n }) => n),
      [0, 'altered', 1, 2],
    );
    assert.deepEqual(
      reader.errors.map(({ message }) => message),
      ['Not now'],
    );
  });

  it("keeps a topic's last changes, and fails a position before them @slow", async () => {
    const { reader, writer } = await setUp();
    await writer.records.set('orders/1', 'old');
    const live = await follow(reader, 'short/a');
    await setAll(writer, 'short/a', range(25));
    await live.reach(25);
    const valuesFrom = async (from, selector = 'short/*') =>
      (await readAll(reader, selector, { from })).map(({ value }) => value);
    assert.deepEqual(await valuesFrom('start'), range(25).slice(15));
    assert.deepEqual(await valuesFrom(live.changes[14].position), range(25).slice(15));
    await assert.rejects(valuesFrom(live.changes[13].position), { ...LOST, message: /"snapshot"/ });

    const [first, ...others] = await readAll(reader, '**', { from: 'start' });
    assert.deepEqual([first.value, others.length], ['old', 10]);
    await writer.records.set('brief/a', 1);
    await until(async () => (await valuesFrom('start', 'brief/*')).length === 0);
    await assert.rejects(valuesFrom(first.position, 'brief/*'), LOST);
  });

  it('moves its position on while only other names change @slow', async () => {
    const { reader, writer } = await setUp();
    const feed = await follow(reader, 'short/quiet');
    const busy = await follow(reader, 'short/busy');
    await setAll(writer, 'short/busy', range(100));
    await busy.reach(100);
    await until(() => feed.position === busy.changes.at(-1).position);
    await writer.records.set('short/quiet', 'at last');
    assert.equal((await readAll(writer, 'short/quiet', { from: busy.changes.at(-1).position }))[0].value, 'at last');
  });

  it('refuses bad options, and positions of other stores @slow', async () => {
    const { reader } = await setUp({ limits: { feeds: 1 } });
    const { position } = await follow((await setUp()).reader, 'orders/*');
    const codeOf = (selector, options) => follow(reader, selector, options).catch(({ code }) => code);
    for (const from of [position, '0.abc.1', position.replace(/\d+$/, '999')]) {
      assert.equal(await codeOf('orders/*', { from }), 'POSITION_LOST');
    }
    const bad = [
      { from: 'then' },
      { from: 7 },
      { from: '64.' },
      { consumer: '' },
      { consumer: 1 },
      { reset: true },
      { size: 1 },
    ];
    for (const options of bad) assert.equal(await codeOf('orders/*', options), 'INVALID_OPTION');
    await assert.rejects(follow(reader, 'orders/plain'), { code: 'INVALID_OPTION', message: /"changes"/ });
    await follow(reader, 'orders/*');
    assert.equal(await codeOf('orders/*'), 'LIMIT_EXCEEDED');
  });

  it('goes on through breaks of its connection, with no change lost or repeated @slow', async () => {
    const { near, writer } = await setUp();
    const proxy = await startProxy(near);
    const handler = ({ value }) => value.n % 1500 === 700 && proxy.cut();
    const feed = await follow(await connect(proxy, { token: 'bo' }), 'orders/*', { handler });
    const values = range(3000).map((n) => ({ n, text: 'x'.repeat(200) }));
    await setAll(writer, 'orders/1', values);
    await writer.records.set('orders/2', { n: 3000 });
    await feed.reach(3001);
    assert.deepEqual(
      feed.values().map(({ n }) => n),
      range(3001),
    );
  });

  it('follows a snapshot with the changes after it, while the records are being written @slow', async () => {
    const { reader, writer } = await setUp();
    const names = range(1500).map((n) => `orders/${n}`);
    await Promise.all([...names, 'orders/plain'].map((name) => writer.records.set(name, { text: 'x'.repeat(300) })));
    const copy = new Map();
    let [isWriting, steps] = [true, 0];
    const writing = (async () => {
      for (let n = 0; isWriting; n++) {
        const name = names[(n * 577) % names.length];
        await (n % 5 === 0 ? writer.records.delete(name) : writer.records.set(name, { n }));
      }
    })();
    // Every so often the feed is replaced by one from its position, in the middle of a page.
    for (let from = 'snapshot'; isWriting;) {
      const stopped = gate();
      const handler = ({ name, version, position, last, time }, feed) => {
        if (time === undefined) assert.ok(!copy.has(name), name);
        else assert.equal(version, version && (copy.get(name) ?? 0) + 1, name);
        if (version > 0) copy.set(name, version);
        else assert.ok(copy.delete(name));
        from = position;
        if (last) isWriting = false;
        if (!last && ++steps % 400 > 0) return;
        feed.close();
        stopped.open();
      };
      await follow(reader, 'orders/*', { from, handler });
      await stopped;
      if (isWriting) continue;
      await writing;
      for (const { name, version } of await readAll(reader, 'orders/*', { from })) {
        assert.equal(version, version && (copy.get(name) ?? 0) + 1);
        if (version > 0) copy.set(name, version);
        else copy.delete(name);
      }
    }
    const stored = await Promise.all(names.map(async (name) => [name, (await writer.records.get(name))?.version]));
    assert.deepEqual(copy, new Map(stored.filter(([, version]) => version)));
    assert.deepEqual(reader.errors, []);
  });

  it('gives the whole value after each patch of a large record, from any position @slow', async () => {
    const { reader, writer } = await setUp();
    const text = 'x'.repeat(20_000);
    await writer.records.set('docs/a', { text, n: 0 });
    const increment = () => writer.records.patch('docs/a', [{ op: 'increment', path: 'n', by: 1 }]);
    for (const _ of range(20)) await Promise.all(range(5).map(increment));
    const all = await readAll(reader, 'docs/*', { from: 'start' });
    assert.deepEqual(
      all.map(({ value }) => value),
      range(101).map((n) => ({ text, n })),
    );
    assert.deepEqual(await readAll(writer, 'docs/*', { from: all[56].position }), all.slice(57));
  });

  it('needs the verb read, and a consumer listen too, for as long as it is open @slow', async () => {
    const allowed = { read: true, listen: false };
    const rules = [{ match: 'orders/*', read: async () => allowed.read, listen: () => allowed.listen }];
    const { far, reader } = await setUp({ rules });
    await assert.rejects(follow(reader, 'orders/**'), { code: 'DENIED' });
    await assert.rejects(follow(reader, 'orders/*', { consumer: 'c' }), { code: 'DENIED' });
    allowed.listen = true;
    await far.reauthorize('bo');
    const consumer = await until(() => follow(reader, 'orders/*', { consumer: 'c' }).catch(() => {}));
    const plain = await follow(reader, 'orders/*');
    allowed.listen = false;
    await far.reauthorize('bo');
    await until(() => consumer.error?.code === 'DENIED');
    assert.equal(plain.status, 'live');
    allowed.read = false;
    await far.reauthorize('bo');
    await until(() => plain.error?.code === 'DENIED');
  });
});

onEachTopology('a consumer', (start) => {
  async function setUp() {
    const { near, far } = await start({ topics: TOPICS });
    const [one, other] = await Promise.all([connect(near, { token: 'bo' }), connect(far, { token: 'ada' })]);
    return { near, far, one, other };
  }

  it('is fed to one client at a time, and the next continues where that one stopped @slow', async () => {
    const { one, other } = await setUp();
    const handler = async ({ value }, feed) => value === 4 && feed.close();
    const first = await follow(one, 'orders/*', { consumer: 'billing', handler });
    const second = await follow(other, 'orders/*', { consumer: 'billing', from: 'start' });
    const unrelated = await follow(other, 'orders/*', { consumer: 'audit' });
    assert.equal(second.position, undefined);
    await setAll(other, 'orders/1', range(10));
    await Promise.all([second.reach(5), unrelated.reach(10)]);
    assert.deepEqual([first.values(), second.values()], [range(5), range(10).slice(5)]);
  });

  it('repeats the change that a client was handling when its connection broke @slow', async () => {
    const { near, other } = await setUp();
    const proxy = await startProxy(near);
    const blocked = gate();
    const handler = ({ value }) => value === 3 && blocked;
    const first = await follow(await connect(proxy, { token: 'bo' }), 'orders/*', { consumer: 'c', handler });
    const second = await follow(other, 'orders/*', { consumer: 'c' });
    await setAll(other, 'orders/1', range(6));
    await first.reach(4);
    proxy.refuse();
    await until(() => second.values().at(-1) === 5);
    blocked.open();
    proxy.restore();
    await until(() => first.status === 'live');
    await other.records.set('orders/1', 6);
    await until(() => second.values().at(-1) === 6);
    assert.deepEqual(second.values().slice(-4), [3, 4, 5, 6]);
    assert.deepEqual(first.values(), range(4));
  });

  it('fails once its position is lost, until it is reset @slow', async () => {
    const { one, other } = await setUp();
    const options = { consumer: 'c', from: 'snapshot' };
    assert.deepEqual(await readAll(one, 'short/*', options), []);
    await one.flush();
    await setAll(other, 'short/a', range(30));
    await assert.rejects(readAll(one, 'short/*', options), LOST);
    const [{ value, version, user, last }] = await readAll(one, 'short/*', { ...options, reset: true });
    assert.deepEqual([value, version, user, last], [29, 30, undefined, true]);
    assert.deepEqual(await readAll(one, 'short/*', options), []);
  });
});
