import assert from 'node:assert/strict';
import { once } from 'node:events';
import WebSocket from 'ws';
import { outcomeOf, range } from '../cluster/support.js';
import { open, watch } from '../edge/tiers.js';
import { send } from '../http/support.js';
import { afterTest } from '../support/cleanup.js';
import { connect, startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { connectRaw } from '../support/raw-client.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { HOUR, passes, watchAll } from './support.js';

const INCREMENT = [{ op: 'increment', path: 'n' }];

onEachTopology('Expiry', (start) => {
  async function setUp(options) {
    const nodes = await start(options);
    return {
      nodes,
      near: await connect(nodes.near, { token: 'ada' }),
      far: await connect(nodes.far, { token: 'bob' }),
    };
  }

  it('deletes a record after its ttl or that of its topic, once for every reader', async () => {
    const { near, far } = await setUp({ topics: [{ match: 'sessions/*', ttl: 30 }] });
    const seen = [await watchAll(near), await watchAll(far)];
    const handle = await open(near, 'lock');
    await near.records.set('sessions/long', 1, { ttl: HOUR });
    await near.records.set('kept', 1);
    await near.records.set('lock', 'x'.repeat(10_000), { ttl: 30 });
    await near.records.patch('sessions/1', INCREMENT);
    for (const { versions } of seen) {
      await until(() => versions.lock?.length === 2 && versions['sessions/1']?.length === 2);
      assert.deepEqual(versions, { 'sessions/long': [1], kept: [1], lock: [1, 0], 'sessions/1': [1, 0] });
    }
    assert.deepEqual([handle.value, handle.version], [undefined, 0]);
    assert.deepEqual(await far.records.list('**'), ['kept', 'sessions/long']);
  });

  it('is renewed by a ttl, removed by a set, and kept by writes that build on the value', async () => {
    const { nodes, near, far } = await setUp({ topics: [{ match: 'topic/*', ttl: HOUR }] });
    const http = (method, path, json, headers) => send(nodes.near, method, path, { token: 'ada', json, headers });
    const replace = [{ op: 'replace', path: '/n', value: 2 }];
    const writes = {
      renewed: (name) => near.records.patch(name, [], { ttl: HOUR }),
      'topic/1': (name) => near.records.patch(name, INCREMENT),
      set: (name) => near.records.set(name, 2),
      put: (name) => http('PUT', `/records/${name}`, 2, { 'if-match': '*' }),
      httpRenewed: (name) => http('PATCH', `/records/${name}?ttl=${HOUR}`, replace),
      patched: (name) => near.records.patch(name, INCREMENT),
      updated: (name) => near.records.open(name).update(() => 2),
      httpPatched: (name) => http('PATCH', `/records/${name}`, replace),
    };
    // On a loaded machine a second write may come too late, and then the round is run again with more time.
    for (let ttl = 100; ; ttl *= 2) {
      const startedAt = Date.now();
      await Promise.all(Object.keys(writes).map((name) => far.records.set(name, { n: 1 }, { ttl })));
      await Promise.all(Object.entries(writes).map(([name, write]) => write(name)));
      if (Date.now() - startedAt >= ttl) continue;
      await passes(ttl);
      return assert.deepEqual(await far.records.list('**'), ['httpRenewed', 'put', 'renewed', 'set', 'topic/1']);
    }
  });

  it('hides a record from every kind of read, from its time on', async () => {
    const befores = [];
    const write = ({ before, after }) => after !== 'again' || befores.push(before) > 0;
    const { nodes, near, far } = await setUp({ rules: [{ match: '**', read: true, write }] });
    // An edge now has copies of all these records.
    await watch(near, '**');
    await far.records.set('a', 1);
    await near.records.query('**', {}).ready;
    const reads = {
      get: (name) => near.records.get(name),
      open: async (name) => (await open(await connect(nodes.near, { token: 'eve' }), name)).value,
      list: async () => (await near.records.list('**')).find((name) => name === 'list'),
      watch: async (name) => (await watch(await connect(nodes.near, { token: 'eve' }), '**')).values[name],
      http: async (name) => (await send(nodes.near, 'GET', `/records/${name}`, { token: 'ada' })).headers.etag,
      stale: (name) =>
        near.records.set(name, 2, { ifVersion: 1 }).catch((error) => assert.equal(error.code, 'CONFLICT')),
      transaction: (name) => near.transaction((tx) => tx.get(name)),
      find: async (name) => (await near.records.find('**', {})).rows.find((row) => row.name === name),
      create: async (name) => assert.equal(await near.records.set(name, 'again', { ifVersion: 0 }), 1),
    };
    for (const [name, read] of Object.entries(reads)) {
      await far.records.set(name, 1, { ttl: 5 });
      await passes(5);
      assert.equal(await read(name), undefined, name);
    }
    assert.deepEqual(new Set(befores), new Set([undefined]));
  });

  it('either takes a renewal at the deadline or refuses it, and a confirmed one stands', async () => {
    const { near, far } = await setUp();
    const { versions } = await watchAll(near);
    const renew = async (index) => {
      await far.records.set(`lock/${index}`, 1, { ttl: 20 + index });
      await passes(40);
      return outcomeOf(near.records.set(`lock/${index}`, 2, { ifVersion: 1, ttl: HOUR }));
    };
    const outcomes = await Promise.all(range(60).map(renew));
    await passes(40);
    const renewed = range(60).flatMap((index) => (outcomes[index] === 'ok' ? `lock/${index}` : []));
    assert.equal(outcomes[0], 'CONFLICT');
    assert.deepEqual(await far.records.list('lock/*'), renewed.toSorted());
    await until(() => range(60).every((index) => versions[`lock/${index}`]?.length === 2));
    for (const [name, seen] of Object.entries(versions)) assert.deepEqual(seen, [1, renewed.includes(name) ? 2 : 0]);
  });

  it('lists the records that are left, page by page, among more expired ones than a sweep takes @slow', async () => {
    const { near, far } = await setUp();
    const seen = await watchAll(near);
    const names = range(6000).map((index) => `r/${String(index).padStart(4, '0')}`);
    const isKept = (_, index) => index % 500 === 0;
    await Promise.all(names.map((name, index) => far.records.set(name, 1, isKept(name, index) ? {} : { ttl: 300 })));
    await passes(300);
    assert.equal(await near.records.get(names.at(-1)), undefined);
    assert.deepEqual(await near.records.list('**'), names.filter(isKept));
    // A watch that lags may skip both the creation of a record and its deletion.
    await until(() => names.every((name, index) => isKept(name, index) === seen.versions[name]?.at(-1) > 0));
  });

  it('is one change in a feed, with no user, also when a write finds the record expired', async () => {
    const { near, far } = await setUp({ topics: [{ match: '*', changes: {} }] });
    const changes = [];
    await near.records.changes('*', ({ name, version, user, expired }) => changes.push([name, version, user, expired]))
      .ready;
    await far.records.set('swept', 1, { ttl: 1 });
    await until(() => changes.length === 2);
    await far.records.set('written', 1, { ttl: 1 });
    await passes(1);
    await near.records.patch('written', INCREMENT);
    await until(() => changes.length === 5);
    assert.deepEqual(changes, [
      ['swept', 1, 'bob', false],
      ['swept', 0, undefined, true],
      ['written', 1, 'bob', false],
      ['written', 0, undefined, true],
      ['written', 1, 'ada', false],
    ]);
  });

  it('makes a transaction run again if a record that it read expires, and is made anew at the same version', async () => {
    const { near, far } = await setUp();
    const seen = [];
    await far.records.set('lock', 'first', { ttl: HOUR });
    await near.transaction(async (tx) => {
      seen.push(await tx.get('lock'));
      tx.set('result', seen.length);
      if (seen.length > 1) return;
      await far.records.patch('lock', [], { ttl: 1 });
      await passes(1);
      await far.records.set('lock', 'first', { ifVersion: 0 });
    });
    assert.deepEqual(seen, Array(2).fill({ value: 'first', version: 1 }));
  });

  it("keeps a transaction's records together when they have a ttl", async () => {
    const { near, far } = await setUp();
    const names = range(8).map((index) => `part/${index}`);
    const handles = await Promise.all(names.map((name) => open(near, name)));
    const views = [];
    for (const handle of handles) handle.subscribe(() => views.push(new Set(handles.map(({ value }) => value))));
    for (const round of range(10))
      await far.transaction((tx) => names.forEach((name) => tx.set(name, round, { ttl: HOUR })));
    await until(() => handles.every(({ value }) => value === 9));
    assert.deepEqual(
      views.filter(({ size }) => size > 1),
      [],
    );
    await far.transaction((tx) => names.forEach((name) => tx.patch(name, [], { ttl: 1 })));
    await until(() => handles.every(({ value }) => value === undefined));
  });

  it('is denied to a user who may not delete the record', async () => {
    const rules = [
      { match: 'sync', write: ({ after }) => after !== undefined },
      { match: 'async', write: async ({ after }) => after !== undefined },
      { match: 'own', write: async ({ user, before }) => before === undefined || before === user.id },
      { match: 'topic', read: true, write: ({ after }) => after !== undefined },
    ];
    const { near } = await setUp({ rules, topics: [{ match: 'topic', ttl: 1 }] });
    for (const name of ['sync', 'async']) {
      await assert.rejects(near.records.set(name, 1, { ttl: 1 }), { code: 'DENIED', message: /right to delete/ });
      assert.equal(await near.records.set(name, 1), 1);
    }
    assert.equal(await near.records.set('own', 'ada', { ttl: HOUR }), 1);
    assert.equal(await near.records.set('own', 'ada', { ttl: HOUR }), 2);
    await near.records.set('topic', 1);
    await until(async () => !(await near.records.get('topic')));
  });
});

describe('A ttl', () => {
  it('must be whole milliseconds, from 1 to a century', async () => {
    const node = await startNode();
    const { records } = await connect(node);
    for (const ttl of [0, -1, 1.5, '5', null, NaN, Infinity, 2 ** 53]) {
      await assert.rejects(records.set('a', 1, { ttl }), { code: 'INVALID_OPTION', message: /"ttl"/ });
      await assert.rejects(startNode({ topics: [{ match: 'a', ttl }] }), { code: 'INVALID_OPTION' });
    }
    await assert.rejects(records.delete('a', { ttl: 5 }), { code: 'INVALID_OPTION' });
    for (const ttl of ['0', '-1', '1.5', '5s', '', '9'.repeat(13)]) {
      assert.equal((await send(node, 'PUT', `/records/a?ttl=${ttl}`, { json: 1 })).outcome, '400 INVALID_OPTION');
    }
    const raw = await connectRaw(node);
    raw.send('ExpiringPut', 1, 'a', 0, 0, 0, 0, 0, 'soon', 1);
    raw.send('ExpiringPut', 2, 'a', 0, 0, 0, 0, 0, 5);
    raw.send('ExpiringPatch', 3, 'a', 0, 0, 0, 0, 0);
    for (const id of [1, 2, 3]) assert.deepEqual((await raw.next('Fail')).slice(0, 2), [id, 'INVALID_MESSAGE']);
    assert.equal(await records.get('a'), undefined);
    assert.equal(await records.set('a', 1, { ttl: 100 * 365 * 24 * HOUR }), 1);
    assert.equal((await records.get('a')).value, 1);
  });

  it('can be given in millrace.json and over HTTP', async () => {
    const node = await startNode();
    const { versions } = await watchAll(await connect(node));
    const socket = new WebSocket(node.url, 'millrace.json');
    afterTest(() => socket.terminate());
    await once(socket, 'open');
    socket.send('["Hello", {}]');
    socket.send('["ExpiringPut", 1, "json", 0, 0, 0, 0, 0, 5, {"n": 1}]');
    await send(node, 'PUT', '/records/http?ttl=5', { json: 1 });
    await until(() => versions.json?.length === 2 && versions.http?.length === 2);
    assert.deepEqual(versions, { json: [1, 0], http: [1, 0] });
  });

  it('can be given to millrace set @slow', async () => {
    const node = await startNode();
    const { versions } = await watchAll(await connect(node));
    assert.equal((await runCli(['set', '--url', node.url, '--ttl', '5', 'whole', '1'])).stdout, '1\n');
    assert.equal((await runCli(['set', '--url', node.url, '--ttl', '5', 'part', 'n', '1'])).stdout, '1\n');
    assert.match((await runCli(['set', '--url', node.url, '--ttl', '5s', 'bad', '1'])).stderr, /--ttl must be/);
    await until(() => versions.part?.length === 2);
    assert.deepEqual(versions, { whole: [1, 0], part: [1, 0] });
  });
});
