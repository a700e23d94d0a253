import assert from 'node:assert/strict';
import { clusterOn, sharedRedis } from '../cluster/support.js';
import { LOGINS, startPair } from '../edge/tiers.js';
import { becomes, connectThroughProxy, goOffline, open, outcomes, range } from '../records/support.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { connectRaw, frame, message } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { connectThroughJson } from '../transports/json-client.js';
import { add, audit, move, storedValues } from './support.js';

const HELLO = { capabilities: ['transactions'] };

describe('client.transaction', () => {
  it('refuses bad arguments, and the use of a transaction whose function has returned', async () => {
    const client = await connect(await startNode());
    let kept;
    await client.transaction((tx) => void (kept = tx));
    assert.throws(() => kept.set('a', 1), { code: 'CLOSED' });
    const calls = [
      kept.get('a'),
      client.transaction('set'),
      client.transaction(() => {}, { attempts: 0 }),
      client.transaction(() => {}, { retries: 1 }),
    ];
    assert.deepEqual(await outcomes(calls), ['CLOSED', 'INVALID_OPTION', 'INVALID_OPTION', 'INVALID_OPTION']);
  });

  it('reports a failure that nobody awaits once', async () => {
    const client = await connect(await startNode());
    client.transaction((tx) => [...'ab'].forEach((name) => tx.set(name, 1, { ifVersion: 1 })));
    await becomes(() => client.errors.map(({ code }) => code), ['CONFLICT']);
  });

  it('tells a commit that was sent from one that was not, when the client closes', async () => {
    const client = await connectThroughProxy(await startNode());
    client.proxy.silence('down');
    const sent = move(client, 'a', 'b');
    await goOffline(client);
    const codes = outcomes([sent, move(client, 'c', 'd')]);
    await client.close();
    assert.deepEqual(await codes, ['OUTCOME_UNKNOWN', 'CLOSED']);
  });

  it("does not wait for ever if its function awaits the client's own write to the same record", async () => {
    const client = await connect(await startNode());
    let runs = 0;
    await client.transaction(async (tx) => {
      const record = await tx.get('a');
      if (++runs < 3) await client.records.patch('a', add(1));
      tx.set('a', { balance: 10 * (record?.value.balance ?? 0) });
    });
    assert.deepEqual(await storedValues(client, ['a']), [{ balance: 20 }]);
  });

  it('reads large records again that have changed, and refuses too many bytes of them', async () => {
    const client = await connect(await startNode());
    const names = range(9).map((index) => `large/${index}`);
    for (const name of names) await client.records.set(name, { padding: 'x'.repeat(1_000_000) });
    const seen = [];
    await client.transaction(async (tx) => {
      if (seen.push((await tx.get(names[0])).version) === 1) await client.records.patch(names[0], add(1));
      tx.set('done', true);
    });
    assert.deepEqual(seen, [1, 2]);
    const patchAll = (tx) => names.forEach((name) => tx.patch(name, add(1)));
    await assert.rejects(client.transaction(patchAll), { code: 'LIMIT_EXCEEDED', message: /records of a transaction/ });
  });

  it('works over millrace.json', async () => {
    const node = await startNode();
    const [client, other] = [await connectThroughJson(node), await connect(node)];
    const { totals, values } = await audit(client, ['a', 'b']);
    const events = await collect(client, 'news');
    await other.records.set('gone', 1);
    let runs = 0;
    await client.transaction(async (tx) => {
      const [a, gone] = [await tx.get('a'), await tx.get('gone')];
      if (++runs === 1) await Promise.all([move(other, 'a', 'b'), other.records.delete('gone')]);
      tx.set('a', { balance: (a?.value.balance ?? 0) - 5 });
      tx.patch('b', add(5));
      tx.emit('news', [runs, gone ?? null]);
    });
    await becomes(() => [values(), events.data], [[{ balance: -6 }, { balance: 6 }], [[2, null]]]);
    assert.deepEqual([...totals], [0]);
  });

  it('is stored whole in a data folder', async () => {
    const data = temporaryFolder();
    const node = await startNode({ data });
    await move(await connect(node), 'a', 'b');
    await node.close({ drainMs: 0 });
    const client = await connect(await startNode({ data }));
    assert.deepEqual(await storedValues(client, ['a', 'b']), [{ balance: -1 }, { balance: 1 }]);
  });
});

describe('a handle whose changes are deferred', () => {
  it('shows its old value with its own writes, and merges them as if others had come first', async () => {
    const node = await startNode();
    const [client, other] = [await connectThroughProxy(node), await connect(node)];
    await other.records.set('a', {});
    const record = await open(client, 'a');
    // As if a commit's changes were still on their way.
    client.proxy.inject(frame(message('Begin'), { isMasked: false }));
    await other.records.set('a', { theirs: 1 });
    await record.set({ ...record.value, first: 1 });
    await other.records.get('a');
    assert.deepEqual([record.value, record.version], [{ first: 1 }, 1]);
    const [second, third] = [record.set({ ...record.value, second: 1 }), record.set({ ...record.value, third: 1 })];
    await second.then(() => Promise.all([third, record.set({ ...record.value, fourth: 1 })]));

    client.proxy.inject(frame(message('End'), { isMasked: false }));
    await becomes(() => record.value, { theirs: 1, first: 1, second: 1, third: 1, fourth: 1 });
  });
});

describe('an edge whose origin is slow to end a group', () => {
  it('goes on serving, and its readers show nothing of the group until it ends @slow', async () => {
    const { edge, near, far } = await startPair(LOGINS);
    const record = await open(near, 'a');
    const events = await collect(near, 'news');
    edge.link.inject(frame(message('Begin'), { isMasked: false }));
    await far.records.set('a', 1);
    far.events.emit('news', 'after the change');
    await becomes(() => events.data, ['after the change']);
    assert.equal(record.value, undefined);
    edge.link.inject(frame(message('End'), { isMasked: false }));
    await becomes(() => [record.value, record.status], [1, 'live']);
  });
});

describe('a hold', () => {
  const outdated = (id) => ['Transact', id, 1, 0, true, 'read', 'a', 2, 5, 0, 0, 'set', 'a', 0, 0, 0, 1, 'mine'];

  it('ends by itself if its client does not come back, and lets reads through', async () => {
    const node = await startNode();
    const [raw, client] = [await connectRaw(node, HELLO), await connect(node)];
    raw.send(...outdated(1));
    assert.deepEqual(await raw.next('Outdated'), [1, 'a', 0, 0, null]);
    const order = [];
    const written = client.records.set('a', 1).then(() => order.push('write'));
    raw.send('Get', 2, 'a');
    await raw.next('Ok').then(() => order.push('read'));
    await written;
    assert.deepEqual(order, ['read', 'write']);
  });

  it('lets other writers in between two of one client', async () => {
    const node = await startNode();
    const [raw, client] = [await connectRaw(node, HELLO), await connect(node)];
    let isWritten = false;
    for (let id = 1; !isWritten; id++) {
      raw.send(...outdated(id));
      await raw.next('Outdated');
      if (id === 1) void client.records.set('a', 1).then(() => (isWritten = true));
      assert.ok(id < 20);
    }
  });

  it('is not given to one who may only read', async () => {
    let writeRuleRuns = 0;
    const node = await startNode({ rules: [{ match: '**', read: true, write: () => ++writeRuleRuns > 1 }] });
    const raw = await connectRaw(node, HELLO);
    raw.send(...outdated(1));
    await raw.next('Outdated');
    raw.send('Put', 2, 'a', 0, 1, 0, 0, 0, 'plain');
    raw.send('Get', 3, 'b');
    await until(() => raw.messages.length === 2);
    assert.deepEqual(
      raw.messages.map(({ fields: [id] }) => id),
      [2, 3],
    );
  });
});

describe('the message Transact', () => {
  const redis = sharedRedis();

  it('is answered when it is sent again to a node whose copy of only one of its records is current', async () => {
    const [near, far] = await clusterOn(redis).startMany(2);
    const raw = await connectRaw(near, HELLO);
    await (await connect(near)).records.set('a', 'other');
    raw.send('Put', 1, 'b', 0, 1, 0, 0, 0, 'first');
    await raw.next('Ok');
    await (await connect(far)).records.set('b', 'other');
    raw.send('Transact', 2, 1, 5, false, 'set', 'a', 0, 0, 0, 1, 'both', 'set', 'b', 0, 0, 0, 1, 'both');
    assert.deepEqual(await raw.next('Ok'), [2, 2, 3]);
  });

  it('is refused if a part is malformed', async () => {
    const raw = await connectRaw(await startNode(), HELLO);
    const parts = [
      ['move', 'a', 0, 0, 0, 0],
      ['set', 'a', 0, 0, 0, 0],
      ['set', 'a', 0, 0, 0, 1],
      ['set', 'a', 2, 0, 0, 1, 'by stamp'],
      ['patch', 'a', 0, 0, 0, 2 ** 30, 0],
      ['patch', 'a', 0, 0, 0, 1, 0],
      ['read', 'a', 0, 0, 0, 0],
      ['emit', 'a', 1, 0, 0, 1, 'by version'],
    ];
    for (const [index, part] of parts.entries()) {
      raw.send('Transact', index + 1, 1, 0, false, 'set', 'first', 0, 0, 0, 1, 1, ...part);
      assert.deepEqual((await raw.next('Fail')).slice(0, 2), [index + 1, 'INVALID_MESSAGE'], String(part));
    }
    raw.send('Get', 99, 'first');
    assert.deepEqual(await raw.next('Ok'), [99]);
  });
});

describe('POST /transaction', () => {
  async function post(node, parts, headers) {
    const response = await fetch(`${node.httpUrl}/transaction`, {
      method: 'POST',
      body: JSON.stringify(parts),
      headers,
    });
    return [response.status, await response.json()];
  }

  it('applies a list of parts, and gives the new versions', async () => {
    const node = await startNode();
    const client = await connect(node);
    await Promise.all([client.records.set('limit', 9), client.records.set('draft', 1)]);
    const events = await collect(client, 'audit');
    const date = { $date: '2026-01-02T00:00:00.000Z' };
    const reply = await post(node, [
      { op: 'check', name: 'limit', ifVersion: 1 },
      { op: 'patch', name: 'a', operations: [...add(5), { op: 'set', path: 'at', value: date }] },
      { op: 'set', name: 'b', value: null, ifVersion: 0 },
      { op: 'delete', name: 'draft' },
      { op: 'emit', name: 'audit', data: 17 },
    ]);
    assert.deepEqual(reply, [200, { versions: { a: 1, b: 1, draft: 0 } }]);
    const stored = await storedValues(client, ['a', 'b', 'draft']);
    assert.deepEqual(stored, [{ balance: 5, at: new Date(date.$date) }, null, undefined]);
    await becomes(() => events.data, [17]);
  });

  it('applies nothing if a part fails, and says which is malformed', async () => {
    const node = await startNode();
    const first = { op: 'set', name: 'first', value: 1 };
    assert.equal((await post(node, [first, { op: 'check', name: 'a', ifVersion: 1 }]))[0], 409);
    const malformed = [7, { op: 'get', name: 'a' }, { op: 'set', name: 'a' }, { op: 'delete', name: 'a', ttl: 5 }];
    for (const part of [...malformed, { op: 'patch', name: 'a', operations: [{ op: 'x' }] }]) {
      const [status, body] = await post(node, [first, part]);
      assert.equal(status, 400);
      assert.match(JSON.stringify(body), /Part 1: /);
    }
    assert.deepEqual(await storedValues(await connect(node), ['first']), [undefined]);
  });

  it('applies a request once however often it is sent with the same Idempotency-Key', async () => {
    const node = await startNode();
    const parts = [...'ab'].map((name) => ({ op: 'patch', name, operations: add(1) }));
    const headers = { 'idempotency-key': 'transfer-17' };
    for (const _ of range(2)) assert.deepEqual(await post(node, parts, headers), [200, { versions: { a: 1, b: 1 } }]);
    assert.equal((await post(node, parts.slice(1), headers))[0], 400);
  });
});
