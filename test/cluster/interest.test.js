import assert from 'node:assert/strict';
import { matches } from '../../dist/protocol/names.js';
import { collect, connect } from '../support/nodes.js';
import { fc } from '../support/random.js';
import { until } from '../support/wait.js';
import { clusterOn, operate, range, sharedRedis } from './support.js';

describe('the events that a node gets from Redis', () => {
  const redis = sharedRedis();
  let cluster;
  let node;
  let sender;
  let reader;

  beforeEach(async () => {
    cluster = clusterOn(redis);
    node = await cluster.startBehindProxy();
    [sender, reader] = await Promise.all([cluster.start().then(connect), connect(node)]);
  });

  /** Resolves once the reader has all that the sender has emitted. */
  async function settle() {
    const end = await collect(reader, 'end');
    sender.events.emit('end', []);
    await until(() => end.data.length === 1);
    end.handle.close();
  }

  async function bytesDuring(work) {
    const before = node.proxy.bytes.down;
    await work();
    await settle();
    return node.proxy.bytes.down - before;
  }

  /** Those of this test's clients, without the ones by which nodes share their statistics. */
  async function storedInterests() {
    const fields = await operate(redis).hkeys(`${cluster.prefix}:interest:events`);
    return fields.filter((field) => !field.startsWith('$')).toSorted();
  }

  for (const [selectorOf, nameOf] of [
    [(room) => `room/${room}`, (room) => `room/${room}`],
    [(room) => `org/1/room/${room}/*`, (room) => `org/1/room/${room}/chat`],
  ]) {
    it(`are under 5% of the bytes of 10,000 busy rooms, with clients in 100 such as ${selectorOf(7)}`, async () => {
      const text = 'x'.repeat(100);
      const emitToAll = () => range(10_000).forEach((room) => sender.events.emit(nameOf(room), text));
      const rooms = await Promise.all(range(100).map((n) => collect(reader, selectorOf(100 * n))));
      const few = await bytesDuring(emitToAll);
      assert.ok(rooms.every(({ data }) => data.length === 1));

      const everything = await collect(reader, '**');
      const all = await bytesDuring(emitToAll);
      assert.ok(rooms.every(({ data }) => data.length === 2));
      assert.equal(everything.data.filter((data) => data === text).length, 10_000);
      assert.ok(all < 1.3 * 10_000 * text.length, `${all} bytes for all rooms`);
      assert.ok(few < 0.05 * all, `${few} of ${all} bytes`);
    });
  }

  it('are those that its selectors match, once and in order, however these overlap', async () => {
    const segment = fc.constantFrom('a', 'ab', '{a}', 'é😀', 'x'.repeat(40), 'y'.repeat(120));
    const joined = (part) => fc.array(part, { minLength: 1, maxLength: 4 }).map((parts) => parts.join('/'));
    const plain = joined(fc.oneof(segment, segment, fc.constant('*')));
    const selector = fc.oneof(
      plain,
      joined(segment).map((start) => `${start}/**`),
    );
    const event = fc.tuple(joined(segment), fc.constantFrom(0, 200, 20_000));
    const scenario = [fc.uniqueArray(selector, { maxLength: 8 }), fc.array(event, { maxLength: 60, size: 'max' })];
    const property = fc.asyncProperty(...scenario, async (selectors, events) => {
      const seen = await Promise.all(selectors.map((each) => collect(reader, each)));
      for (const [serial, [name, size]] of events.entries()) sender.events.emit(name, [serial, 'x'.repeat(size)]);
      await settle();
      for (const [index, { data, handle }] of seen.entries()) {
        handle.close();
        assert.deepEqual(
          data.map(([serial]) => serial).filter(Number.isInteger),
          range(events.length).filter((serial) => matches(selectors[index], events[serial][0])),
        );
      }
    });
    await fc.assert(property, { numRuns: 40 });
  });

  it('include the first that is emitted after a subscription is ready, even if it has just been closed', async () => {
    node.proxy.throttle(1e6, 'up');
    for (const round of range(10)) {
      const seen = await collect(reader, 'room/1');
      sender.events.emit('room/1', round);
      await until(() => seen.data.length === 1);
      seen.handle.close();
    }
  });

  it('have no gap or repeat while wider and narrower selectors come and go', async () => {
    const steady = await collect(reader, 'room/1/chat');
    let count = 0;
    for (const round of range(40)) {
      for (const _ of range(10)) sender.events.emit('room/1/chat', count++);
      (await collect(reader, ['room/**', 'room/1/*', '**', 'room/2'][round % 4])).handle.close();
    }
    await settle();
    assert.deepEqual([steady.data, steady.gaps], [range(count), 0]);
  });

  it('say nothing of the rooms that come and go on other nodes, which cost few calls and leave nothing', async () => {
    const operator = operate(redis);
    await operator.config('RESETSTAT');
    const bytes = await bytesDuring(async () => {
      for (const wave of range(5)) {
        const rooms = await Promise.all(range(500).map((n) => collect(sender, `room/${wave}-${n}`)));
        for (const { handle } of rooms) handle.close();
      }
    });
    const calls = Number(/evalsha:calls=(\d+)/.exec(await operator.info('commandstats'))[1]);
    assert.ok(bytes < 2500 && calls < 250, `${bytes} bytes and ${calls} calls for 2,500 rooms`);
    await until(async () => (await storedInterests()).length === 0);
  });

  it('are those that it wants after a break, and none once it has left', async () => {
    const [kept, closed] = await Promise.all([collect(reader, 'room/1'), collect(reader, 'room/2')]);
    node.proxy.refuse();
    await until(() => kept.handle.status === 'stale');
    closed.handle.close();
    const adding = collect(reader, 'room/3/*');
    await reader.flush();
    node.proxy.restore();
    await adding;
    await until(async () => (await storedInterests()).join() === 'room*,room/1,room/3/');
    await node.close({ drainMs: 0 });
    await until(async () => (await storedInterests()).length === 0);
  });
});
