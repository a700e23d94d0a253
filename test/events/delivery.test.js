import assert from 'node:assert/strict';
import { collect, connect, dial, startNode } from '../support/nodes.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';

const range = (length) => Array.from({ length }, (_, index) => index);

describe('events', () => {
  let node, sender, receiver;

  beforeEach(async () => {
    node = await startNode({ topics: [{ match: 'chat/quiet' }, { match: ['chat/*', 'mail'], sender: true }] });
    [sender, receiver] = await Promise.all([connect(node), connect(node)]);
  });

  /** One node handles everything in order, so after both flushes nothing more can arrive. */
  async function settle() {
    await sender.flush();
    await receiver.flush();
  }

  for (const [selector, expected] of Object.entries({
    'a/b': ['a/b'],
    'a/*': ['a/b', 'a/c'],
    'a/**': ['a/b', 'a/c', 'a/b/c'],
    '*/b': ['a/b', 'ab/b', 'ü 😀/b'],
    '*': ['a'],
    '**': ['a', 'a/b', 'a/c', 'a/b/c', 'ab/b', 'ü 😀/b'],
  })) {
    it(`reach a subscriber of ${selector} under the names it matches, and no others`, async () => {
      const seen = await collect(receiver, selector);
      for (const name of ['a', 'a/b', 'a/c', 'a/b/c', 'ab/b', 'ü 😀/b']) sender.events.emit(name, name);
      await settle();
      assert.deepEqual(seen.data, expected);
      assert.deepEqual(
        seen.infos.map(({ name }) => name),
        expected,
      );
    });
  }

  it('call each of several overlapping subscriptions once', async () => {
    const all = await Promise.all(['a/b', 'a/b', 'a/*', '**'].map((selector) => collect(receiver, selector)));
    sender.events.emit('a/b', 1);
    await settle();
    all[0].handle.close();
    sender.events.emit('a/b', 2);
    await settle();
    assert.deepEqual(
      all.map(({ data }) => data),
      [[1], [1, 2], [1, 2], [1, 2]],
    );
  });

  it('cross the wire once however many subscriptions match', async () => {
    const raw = await connectRaw(node);
    for (const [index, selector] of ['a/b', 'a/b', 'a/*', '**'].entries()) raw.send('Subscribe', index + 1, selector);
    raw.send('Event', 'a/b', 1);
    raw.send('Flush', 9);
    await until(() => raw.messages.at(-1)?.fields[0] === 9);
    assert.deepEqual(
      raw.messages.map(({ name }) => name),
      ['Ok', 'Ok', 'Ok', 'Ok', 'Event', 'Ok'],
    );
  });

  it('reach a selector that was subscribed after their name was first used', async () => {
    await sender.events.emit('a/b', 1, { confirm: true });
    const seen = await collect(receiver, 'a/*');
    sender.events.emit('a/b', 2);
    await settle();
    assert.deepEqual(seen.data, [2]);
  });

  it('do not reach a subscription made after them, though an older one brings them to the client', async () => {
    const older = await collect(sender, 'a');
    sender.events.emit('a', 1);
    const subscribing = collect(sender, 'a');
    sender.events.emit('a', 2);
    await settle();
    assert.deepEqual([older.data, (await subscribing).data], [[1, 2], [2]]);
  });

  it('come back to their sender unless echo is false', async () => {
    const [own, other] = await Promise.all([collect(sender, 'a'), collect(receiver, 'a')]);
    sender.events.emit('a', 1);
    sender.events.emit('a', 2, { echo: false });
    await sender.events.emit('a', 3, { echo: false, confirm: true });
    await sender.events.emit('a', 4, { confirm: true });
    await settle();
    assert.deepEqual(
      [own.data, other.data],
      [
        [1, 4],
        [1, 2, 3, 4],
      ],
    );
  });

  it('name their sender where the first matching topic asks for it', async () => {
    const seen = await collect(receiver, '**');
    for (const name of ['chat/7', 'mail', 'chat/quiet', 'other']) sender.events.emit(name, name);
    await settle();
    assert.deepEqual(seen.data, ['chat/7', 'mail', 'chat/quiet', 'other']);
    assert.deepEqual(
      seen.infos.map((info) => info.sender),
      [sender.user.id, sender.user.id, undefined, undefined],
    );
    assert.notEqual(sender.user.id, receiver.user.id);
  });

  it('cannot be given a sender by a client', async () => {
    const seen = await collect(receiver, '**');
    const raw = await connectRaw(node);
    raw.send('StampedEvent', 'other', { sender: 'ada' }, 1);
    assert.equal((await raw.next('Fail'))[1], 'UNKNOWN_MESSAGE');
    await settle();
    assert.deepEqual(seen.data, []);
  });

  it('are dropped when volatile and offline, and sent when volatile and online', async () => {
    const seen = await collect(receiver, 'a');
    const early = dial(node);
    early.events.emit('a', 'dropped', { volatile: true });
    await assert.rejects(early.events.emit('a', 'refused', { volatile: true, confirm: true }), { code: 'UNAVAILABLE' });
    early.events.emit('a', 'queued');
    await early.ready;
    await early.events.emit('a', 'sent', { volatile: true, confirm: true });
    await settle();
    assert.deepEqual([seen.data, early.errors], [['queued', 'sent'], []]);
  });

  it('stop at close, and start afresh, when subscribing, closing and subscribing in one tick', async () => {
    const stray = [];
    receiver.events.subscribe('a', (data) => stray.push(data)).close();
    const seen = await collect(receiver, 'a');
    sender.events.emit('a', 1);
    await settle();
    assert.deepEqual([stray, seen.data, receiver.errors], [[], [1], []]);
  });

  it('are delivered when their sender closes at once, even before it has connected', async () => {
    const seen = await collect(receiver, 'a');
    for (const [index, client] of [sender, dial(node)].entries()) {
      client.events.emit('a', index);
      await client.close();
      assert.deepEqual(client.errors, []);
    }
    await receiver.flush();
    assert.deepEqual(seen.data, [0, 1]);
  });

  for (const batchMs of [0, 1, 20]) {
    it(`keep each publisher's order over all names, for 70 subscribers, with batchMs ${batchMs}`, async () => {
      const busy = await startNode({ batchMs });
      const clients = await Promise.all(range(70).map(() => connect(busy)));
      const all = await Promise.all(clients.map((client) => collect(client, 'n/*')));
      const publish = async (client, publisher) => {
        for (const serial of range(500)) {
          client.events.emit(`n/${serial % 7}`, [publisher, serial]);
          if (serial % 125 === 124) await client.flush();
        }
      };
      await Promise.all(clients.slice(0, 3).map(publish));
      await Promise.all(clients.map((client) => client.flush()));
      for (const { data } of all) {
        const serialsOf = (publisher) => data.filter(([from]) => from === publisher).map(([, serial]) => serial);
        for (const publisher of range(3)) assert.deepEqual(serialsOf(publisher), range(500));
      }
    });
  }

  it('find their subscribers among more names than any cache holds', async () => {
    const seen = await collect(receiver, 'n/*');
    for (const serial of range(40_000)) sender.events.emit(`n/${serial % 20_000}`, serial);
    await settle();
    assert.deepEqual(seen.data, range(40_000));
    assert.ok(seen.infos.every(({ name }, serial) => name === `n/${serial % 20_000}`));
  });
});
