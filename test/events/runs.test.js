// The core publishes a run of events by itself once it knows their routes. None of that may show.
import assert from 'node:assert/strict';
import { scrape } from '../stats/support.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { fc } from '../support/random.js';
import { connectRaw, message } from '../support/raw-client.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';

const FLUSH_ID = 1e6;
const repeat = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const burst = (name, count = 50) => repeat(count, (index) => message('Event', name, index));

/** Sends the messages in one frame, and returns all that came back before their flush was answered. */
async function exchange(raw, ...messages) {
  raw.sendBytes(...messages.flat(), message('Flush', FLUSH_ID));
  await until(() => raw.messages.some(({ name, fields }) => name === 'Ok' && fields[0] === FLUSH_ID));
  return raw.messages.splice(0).slice(0, -1);
}

const failuresIn = (replies) => replies.filter(({ name }) => name === 'Fail').map(({ fields }) => fields[1]);

describe('a long run of events from one connection', () => {
  it('keeps its order among subscribing, releasing and refusals', async () => {
    const node = await startNode({
      topics: [{ match: 'a/small', valueBytes: 4 }],
      rules: [
        { match: 'a/denied', emit: false, read: true },
        { match: '**', emit: true, read: true },
      ],
    });
    const names = [
      'a/1',
      'a/2',
      'b',
      'a/small',
      'a/denied',
      ...['x', 'y'].map((middle) => `a/longer-name/${middle}/than-a-key`),
    ];
    const selectors = ['a/1', 'a/*', 'b', '**', 'a/longer-name/x/than-a-key'];
    const event = fc.record({ name: fc.constantFrom(...names), data: fc.constantFrom(1, 'over four bytes') });
    const step = fc.oneof({ arbitrary: event, weight: 30 }, { arbitrary: fc.constantFrom(...selectors), weight: 1 });
    const matches = (selector, name) => [name, '**', /^a\/\w+$/.test(name) && 'a/*'].includes(selector);

    await fc.assert(
      fc.asyncProperty(fc.array(step, { minLength: 200, maxLength: 400 }), async (steps) => {
        const held = new Set();
        const expected = [];
        const messages = steps.map((each) => {
          if (typeof each === 'string') {
            const id = selectors.indexOf(each) + 1;
            if (held.delete(each)) return message('Release', id);
            held.add(each);
            expected.push(['Ok', id]);
            return message('Subscribe', id, each);
          }
          const { name, data } = each;
          if (name === 'a/denied') expected.push(['Fail', 0, 'DENIED']);
          else if (name === 'a/small' && data !== 1) expected.push(['Fail', 0, 'LIMIT_EXCEEDED']);
          else if ([...held].some((selector) => matches(selector, name))) expected.push(['Event', name, data]);
          return message('Event', name, data);
        });
        const raw = await connectRaw(node);
        const replies = await exchange(raw, messages);
        raw.socket.destroy();
        assert.deepEqual(
          replies.map(({ name, fields }) => [name].concat(fields.slice(0, 2))),
          expected,
        );
      }),
      { numRuns: 20 },
    );
  });

  it("is not allowed by another user's right, or by one that was withdrawn", async () => {
    const allowed = new Set(['ada']);
    const rules = [
      { match: 'own', emit: true },
      { match: 'news', emit: ({ user }) => allowed.has(user.id) },
    ];
    const node = await startNode({ auth: ({ token }) => ({ id: token }), rules });
    const [ada, bo] = await Promise.all(['ada', 'bo'].map((token) => connectRaw(node, { token })));
    const messages = [burst('own'), burst('news')];

    assert.deepEqual(failuresIn(await exchange(ada, ...messages)), []);
    assert.deepEqual(
      failuresIn(await exchange(bo, ...messages)),
      repeat(50, () => 'DENIED'),
    );
    assert.deepEqual(failuresIn(await exchange(ada, ...messages)), []);
    allowed.clear();
    await node.reauthorize('ada');
    assert.deepEqual(
      failuresIn(await exchange(ada, ...messages)),
      repeat(50, () => 'DENIED'),
    );
  });

  it('has each event checked by a rule that reads the data', async () => {
    const node = await startNode({ rules: [{ match: 'even', emit: ({ data }) => data % 2 === 0 }] });
    assert.equal(failuresIn(await exchange(await connectRaw(node), burst('even'))).length, 25);
  });

  it('has each event stamped where its topic says so', async () => {
    const node = await startNode({ topics: [{ match: 'signed', sender: true }] });
    const [raw, reader] = await Promise.all([connectRaw(node), connect(node)]);
    const seen = await collect(reader, '*');
    await exchange(raw, burst('plain'), burst('signed'));
    await reader.flush();
    assert.equal(seen.infos.filter(({ sender }) => sender === raw.welcome.user.id).length, 50);
  });

  it('arrives whole when it has more names than the core can remember', async () => {
    const node = await startNode();
    const [raw, reader] = await Promise.all([connectRaw(node), connect(node)]);
    const seen = await collect(reader, 'n/*');
    const numbers = repeat(9000, (index) => index % 3000);
    await exchange(
      raw,
      numbers.map((number) => message('Event', `n/${number}`, number)),
    );
    await reader.flush();
    assert.deepEqual(seen.data, numbers);
  });

  it("counts in the connection's figures", async () => {
    const node = await startNode();
    const raw = await connectRaw(node);
    await exchange(raw, burst('a', 1000));
    const [{ messagesIn }] = await node.connections({ user: raw.welcome.user.id });
    assert.equal(messagesIn, 1 + 1000 + 1);
  });

  it("counts each delivery in the node's figures", async () => {
    const node = await startNode();
    const [raw, all, one] = await Promise.all([connectRaw(node), connect(node), connect(node)]);
    await Promise.all([collect(all, '*'), collect(one, 'a')]);
    const before = (await scrape(node)).millrace_deliveries_total;
    await exchange(raw, ...repeat(10, () => [burst('a'), burst('b'), burst('no/reader')]).flat());
    assert.equal((await scrape(node)).millrace_deliveries_total - before, 10 * (2 * 50 + 50));
  });
});

onEachTopology('runs of events', (start) => {
  it('reach each subscriber in order, by the subscriptions of the moment', async () => {
    const { near, far } = await start({ topics: [{ match: 'n/0', sender: true }] });
    const [sender, all, one] = await Promise.all([far, near, near].map((node) => connect(node, { token: 'ada' })));
    const numbers = repeat(1000, (index) => index);
    const emitAll = () => numbers.forEach((number) => sender.events.emit(`n/${number % 20}`, number));
    const seenByAll = await collect(all, 'n/*');
    emitAll();
    await until(() => seenByAll.data.length >= 1000);

    const seenByOne = await collect(one, 'n/7');
    emitAll();
    await until(() => seenByAll.data.length >= 2000 && seenByOne.data.length >= 50);
    assert.deepEqual(seenByAll.data, [...numbers, ...numbers]);
    assert.deepEqual(
      seenByOne.data,
      numbers.filter((number) => number % 20 === 7),
    );
  });
});
