import assert from 'node:assert/strict';
import { collect, connect, startNode } from '../support/nodes.js';
import { connectRaw, message } from '../support/raw-client.js';
import { until } from '../support/wait.js';

const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));

/** A rule that takes a while, and lists the names that it has been asked about. */
function slowRule(asked) {
  return ({ name }) => {
    asked.push(name);
    for (const end = performance.now() + 0.05; performance.now() < end;);
    return true;
  };
}

describe('a burst of messages', () => {
  it("lets another client's messages go between its own, which keep their order", async () => {
    const asked = [];
    const node = await startNode({ rules: [{ match: '**', read: slowRule(asked), emit: true }] });
    const [busy, bystander] = [await connectRaw(node), await connect(node)];
    const subscriptions = range(3000, (index) => message('Subscribe', index + 1, `a/${index}`));
    busy.sendBytes(...subscriptions, message('Event', 'a/2999', 'last'), message('Flush', 9000));
    await until(() => asked.length > 0);
    await bystander.events.subscribe('b', () => {}).ready;
    assert.ok(asked.indexOf('b') < 2900, 'The bystander waited for the whole burst');

    await until(() => busy.messages.length === 3002);
    assert.deepEqual(
      busy.messages.map(({ fields }) => fields[0]),
      [...range(3000, (index) => index + 1), 'a/2999', 9000],
    );
  });

  it('is handled to its end although the client hangs up at once', async () => {
    const node = await startNode({ rules: [{ match: '**', read: true, emit: slowRule([]) }] });
    const seen = await collect(await connect(node), 'a/*');
    const busy = await connectRaw(node);
    busy.sendBytes(...range(2000, (index) => message('Event', `a/${index}`, index)));
    busy.socket.end();
    await until(() => seen.data.length === 2000);
    assert.deepEqual(
      seen.data,
      range(2000, (index) => index),
    );
  });

  it('from each of 300 clients is answered in full, and does not keep a short message waiting @slow', async () => {
    const asked = [];
    const node = await startNode({ rules: [{ match: '**', read: slowRule(asked) }] });
    const [bystander, ...clients] = await Promise.all(range(301, () => connectRaw(node)));
    const opens = range(100, (index) => message('Open', index + 1, `a/${index}`));
    for (const client of clients) client.sendBytes(...opens);
    bystander.send('Open', 1, 'b');
    await until(() => clients.every(({ messages }) => messages.filter(({ name }) => name === 'Ok').length === 100));
    assert.ok(asked.indexOf('b') < asked.length / 4, `The bystander came after ${asked.indexOf('b')} others`);
  });
});

describe('a connection that ends with very many handles', () => {
  it('releases them all, also when the node closes meanwhile @slow', async () => {
    const node = await startNode();
    const watcher = await connect(node);
    const joins = range(20_000, (index) => message('Join', index + 1, `room/${index}`, null));
    const [first, second] = [await connectRaw(node), await connectRaw(node)];
    first.sendBytes(...joins);
    await until(() => first.messages.length === joins.length);
    await node.disconnect(first.welcome.user.id);
    await until(async () => (await watcher.presence.list('room/19999')).length === 0);

    second.sendBytes(...joins);
    await until(() => second.messages.length === joins.length);
    await node.close({ drainMs: 0 });
    assert.deepEqual(
      node.logs.filter(({ level }) => level === 'error' || level >= 50),
      [],
    );
  });
});

describe('a client that asks for much and then goes silent', () => {
  for (const [what, request] of [
    ['opens many records', (index) => message('Open', index + 1, `r/${index % 100}`)],
    ['asks again for the records of a watch', (index) => message('Refresh', `r/${index % 100}`)],
  ]) {
    it(`is dropped if it ${what}`, async () => {
      const node = await startNode({ heartbeatMs: 200 });
      const { records } = await connect(node);
      await Promise.all(range(100, (index) => records.set(`r/${index}`, 'x'.repeat(8000))));
      const raw = await connectRaw(node);
      raw.socket.pause();
      raw.sendBytes(message('Watch', 90_000, 'r/*', true), ...range(20_000, request));
      await until(() => node.logs.some(({ reason, user }) => reason === 'silent' && user === raw.welcome.user.id));
    });
  }
});

describe('a large record that many clients ask for at once', () => {
  it('reaches them all', async () => {
    const node = await startNode();
    const clients = await Promise.all(range(40, () => connect(node)));
    const value = 'x'.repeat(900_000);
    await clients[0].records.set('large', value);
    const results = await Promise.all(clients.flatMap(({ records }) => [records.get('large'), records.get('large')]));
    assert.ok(results.every((result) => result.value === value));
  });
});

describe('subscriptions that a client repeats', () => {
  it('deliver each event once, for as long as any of them is left', async () => {
    const node = await startNode();
    const [raw, other] = [await connectRaw(node), await connect(node)];
    raw.sendBytes(...[1, 2, 3].map((id) => message('Subscribe', id, 'a')));
    await until(() => raw.messages.length === 3);
    const seen = await collect(other, 'a');
    raw.sendBytes(...[4, 5].map((id) => message('Subscribe', id, 'a')));
    for (const id of [2, 4, 1, 5, 3]) {
      raw.sendBytes(message('Release', id), message('Event', 'a', id));
    }
    raw.send('Flush', 9);
    await until(() => seen.data.length === 5 && raw.messages.at(-1).fields[0] === 9);
    const events = raw.messages.filter(({ name }) => name === 'Event');
    assert.deepEqual(
      events.map(({ fields }) => fields[1]),
      [2, 4, 1, 5],
    );
  });
});

describe('options that are far too large', () => {
  it('are refused without being decoded, and the connection goes on', async () => {
    const raw = await connectRaw(await startNode());
    raw.send('Subscribe', 1, 'a', { padding: Array(200_000).fill([]) });
    raw.send('Subscribe', 2, 'a');
    assert.deepEqual([(await raw.next('Fail')).slice(0, 2), await raw.next('Ok')], [[1, 'LIMIT_EXCEEDED'], [2]]);
  });
});

describe("a client's backlog of requests for records", () => {
  it("does not keep another client's write waiting, and keeps its own order", async () => {
    const asked = [];
    const node = await startNode({ rules: [{ match: '**', read: true, write: slowRule(asked) }] });
    const [busy, bystander] = [await connect(node), await connect(node)];
    const names = range(3000, (index) => `a/${index}`);
    const written = Promise.all(names.map((name) => busy.records.set(name, 1)));
    await until(() => asked.length > 0);
    await bystander.records.set('b', 1);
    await written;
    assert.ok(asked.indexOf('b') < 2500, `The bystander came after ${asked.indexOf('b')} others`);
    assert.deepEqual(
      asked.filter((name) => name !== 'b'),
      names,
    );
  });
});
