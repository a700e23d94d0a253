import assert from 'node:assert/strict';
import { readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { clusterOn, operate, sharedRedis } from '../cluster/support.js';
import { outcomeOf } from '../http/support.js';
import { outcomes } from '../records/support.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { commit, entry, lastWriteOf, open } from './stores.js';

const EXPORT = [
  '{"type":"millrace-export","format":1}',
  '{"type":"record","name":"bad","version":1,"value":"the damaged value"}',
  '{"type":"end","count":1}\n',
].join('\n');

const errorsOf = (node) => node.logs.filter(({ level }) => level >= 50).map(({ msg }) => msg);

/** Rejects with a handle's first error, and closes it. Its `ready` would wait, since a handle tries again by itself. */
async function failureOf(handle) {
  const error = await until(() => handle.error);
  handle.close();
  throw error;
}

/** Changes a file in place. `damage` gets its bytes, and each position at which `text` is in them. */
function damageFile(path, text, damage) {
  const bytes = readFileSync(path);
  assert.ok(bytes.includes(text));
  for (let at = -1; (at = bytes.indexOf(text, at + 1)) >= 0;) damage(bytes, at);
  writeFileSync(path, bytes, { flag: 'r+' });
}

/** For a node that cannot read the record "bad", and can read "good", which is 1. */
async function assertOnlyBadFails(node) {
  const client = await connect(node);
  const { records } = client;
  const failing = [
    () => records.get('bad'),
    () => failureOf(records.open('bad')),
    () => records.set('bad', 2),
    () => records.patch('bad', [{ op: 'increment', path: 'n' }]),
    () => records.delete('bad'),
    () => records.list('*'),
    () => failureOf(records.watch('*', () => {})),
  ];
  for (const request of failing) {
    // Sent together, so that both are in one commit batch.
    const results = await outcomes([request(), records.get('good')]);
    assert.deepEqual(results, ['UNAVAILABLE', { value: 1, version: 1 }], String(request));
  }
  for (const method of ['GET', 'PUT', 'PATCH', 'DELETE']) {
    const json = method.startsWith('P') ? [] : undefined;
    assert.equal(await outcomeOf(node, method, '/records/bad', { json }), '503 UNAVAILABLE');
  }

  const raw = await connectRaw(node);
  const ageMs = 50;
  raw.send('Put', 1, 'bad', 0, 0, ageMs, 0, 0, 'sent again');
  assert.deepEqual((await raw.next('Fail')).slice(0, 2), [1, 'OUTCOME_UNKNOWN']);

  assert.deepEqual(await outcomes([records.set('bad', 2), records.set('good', 2)]), ['UNAVAILABLE', 2]);
  assert.equal(errorsOf(node).length, 1);
  assert.match(errorsOf(node)[0], /cannot be read.*"bad"/);
  assert.ok(!client.statuses.includes('reconnecting'));
}

function assertFailsPlainly({ code, stderr }, pattern) {
  assert.match(stderr, /^(?:millrace: [^\n]+\n)+$/);
  assert.match(stderr, pattern);
  assert.equal(code, 1);
}

describe('a data folder that cannot be read', () => {
  let data;
  let journal;
  beforeEach(() => {
    data = temporaryFolder();
    journal = join(data, 'journal-1');
  });

  for (const [damage, inflict] of Object.entries({
    'cut short': (size) => truncateSync(journal, size),
    'overwritten with zeros': (size) => writeFileSync(journal, readFileSync(journal).fill(0, size)),
    'overwritten with text': (size) => writeFileSync(journal, readFileSync(journal).fill('garbled', size)),
  })) {
    it(`fails only the requests for a record whose part of the journal is ${damage}`, async () => {
      const node = await startNode({ data });
      const { records } = await connect(node);
      await records.set('good', 1);
      const { size } = statSync(journal);
      await records.set('bad', { n: 1 });
      inflict(size);
      await assertOnlyBadFails(node);
    });
  }

  it('serves a record again once it can be read', async () => {
    const { records } = await connect(await startNode({ data }));
    await records.set('a', 1);
    const whole = readFileSync(journal);
    truncateSync(journal, 0);
    await assert.rejects(records.set('a', 2), { code: 'UNAVAILABLE', topic: 'a' });
    writeFileSync(journal, whole);
    assert.equal(await records.set('a', 3), 2);
  });

  it('removes a last write that cannot be read, and those after it', async () => {
    const store = await open({ data, repeatMs: 100 });
    await commit(store, [['bad', entry()]]);
    truncateSync(journal, 0);
    assert.throws(() => lastWriteOf(store, 'bad', 'ada'), { code: 'UNAVAILABLE' });
    assert.match(store.logs.join(), /cannot be read.*"bad"/);
    await commit(store, [['good', entry()]]);
    await until(() => !lastWriteOf(store, 'good', 'ada'));
    assert.equal(lastWriteOf(store, 'bad', 'ada'), undefined);
  });

  it('fails only the emits and replays of a name whose history cannot be read, and expires the others', async () => {
    const node = await startNode({ data, topics: [{ match: '*', history: { size: 5, ttl: 300 } }] });
    const client = await connect(node);
    const emit = (name) => client.events.emit(name, 1, { confirm: true }).then(() => 'stored');
    await emit('bad');
    truncateSync(journal, 0);

    assert.deepEqual(await outcomes([emit('bad'), emit('good')]), ['UNAVAILABLE', 'stored']);
    await assert.rejects(failureOf(client.events.subscribe('bad', () => {}, { replay: 5 })), { code: 'UNAVAILABLE' });
    await until(async () => {
      const { data: replayed, handle } = await collect(client, 'good', { replay: 5 });
      handle.close();
      return replayed.length === 0;
    });
    assert.equal(await emit('good'), 'stored');
    assert.equal(errorsOf(node).length, 1);
    assert.match(errorsOf(node)[0], /cannot be read.*"bad"/);
  });

  it('fails a replay that reaches an event whose body is damaged', async () => {
    const client = await connect(await startNode({ data, topics: [{ match: '*', history: { size: 5 } }] }));
    await client.events.emit('bad', 'the damaged data', { confirm: true });
    // The four bytes before the text are the body's three other fields and the text's header.
    damageFile(journal, 'the damaged data', (bytes, at) => bytes.fill(0xdb, at - 4, at));
    await assert.rejects(failureOf(client.events.subscribe('bad', () => {}, { replay: 5 })), { code: 'UNAVAILABLE' });
  });

  it('is refused at the start, and released, if the state of its history is damaged', async () => {
    const node = await startNode({ data, topics: [{ match: '*', history: { size: 5 } }] });
    await (await connect(node)).events.emit('a', 1, { confirm: true });
    await node.close({ drainMs: 0 });
    damageFile(join(data, 'data.mdb'), '{"epochs"', (bytes, at) => bytes.write('?', at));
    for (const attempt of ['first', 'second']) {
      await assert.rejects(open({ data }), { code: 'UNAVAILABLE', message: /folder .* cannot be read/ }, attempt);
    }
  });

  it('ends an export or an import with a message that names the damaged record @slow', async () => {
    await runCli(['import', '--data', data], { input: EXPORT });
    const table = join(data, 'data.mdb');
    // The byte before the text is its MessagePack header, and the 72 before that are the record's head.
    damageFile(table, 'the damaged value', (bytes, at) => bytes.fill(0xdb, at - 1, at));
    assertFailsPlainly(await runCli(['export', '--data', data]), /"bad"/);
    damageFile(table, 'the damaged value', (bytes, at) => bytes.fill(0xff, at - 73, at - 1));
    assertFailsPlainly(await runCli(['export', '--data', data]), /"bad"/);
    assertFailsPlainly(await runCli(['import', '--data', data, '--overwrite'], { input: EXPORT }), /"bad"/);
  });
});

describe('a damaged record in Redis', () => {
  const redis = sharedRedis();

  async function damageRecord({ prefix }, damage) {
    const operator = operate(redis);
    const [key] = await operator.keys(`${prefix}:entry:bad`);
    await operator.set(key, damage(await operator.getBuffer(key)));
    return () => operator.del(key);
  }

  for (const [kind, damage] of Object.entries({ short: () => 'garbled', long: () => 'garbled'.repeat(20) })) {
    it(`fails only its own requests when it is ${kind} text, until its key is deleted`, async () => {
      const cluster = clusterOn(redis);
      const node = await cluster.start();
      const { records } = await connect(node);
      await Promise.all([records.set('good', 1), records.set('bad', { n: 1 })]);
      const deleteKey = await damageRecord(cluster, damage);
      // The node has the entry cached, so this write is tried before the damage is found.
      await assert.rejects(records.set('bad', 2), { code: 'UNAVAILABLE' });
      await assertOnlyBadFails(node);
      await deleteKey();
      assert.equal(await records.set('bad', 3), 1);
    });
  }

  it('is not sent to a client when its value is cut short', async () => {
    const cluster = clusterOn(redis);
    await (await connect(await cluster.start())).records.set('bad', ['a', 'b']);
    await damageRecord(cluster, (bytes) => bytes.subarray(0, -2));
    const { records } = await connect(await cluster.start());
    const requests = [records.get('bad'), failureOf(records.watch('*', () => {}))];
    assert.deepEqual(await outcomes(requests), ['UNAVAILABLE', 'UNAVAILABLE']);
  });

  it('ends an export or an import with a message that names it @slow', async () => {
    const cluster = clusterOn(redis);
    const flags = ['--redis', redis.url, '--prefix', cluster.prefix];
    await runCli(['import', ...flags], { input: EXPORT });
    await damageRecord(cluster, () => 'garbled');
    assertFailsPlainly(await runCli(['export', ...flags]), /"bad"/);
    assertFailsPlainly(await runCli(['import', ...flags, '--overwrite'], { input: EXPORT }), /"bad"/);
  });
});

describe('a damaged event in Redis', () => {
  const redis = sharedRedis();
  const damages = {
    'cut short': (bytes) => bytes.subarray(0, 12),
    'garbled in its body': (bytes) => Buffer.from(bytes).fill(0xdb, 16, 20),
  };

  for (const [kind, damage] of Object.entries(damages)) {
    it(`fails only the replays that reach it when it is ${kind}`, async () => {
      const cluster = clusterOn(redis);
      const { events } = await connect(await cluster.start({ topics: [{ match: '*', history: { size: 5 } }] }));
      for (const name of ['good', 'bad']) await events.emit(name, 'some data', { confirm: true });
      const operator = operate(redis);
      const [key] = await operator.keys(`${cluster.prefix}:*:history:events:bad`);
      const [event, score] = await operator.zrangeBuffer(key, 0, 0, 'WITHSCORES');
      await operator.multi().zrem(key, event).zadd(key, String(score), damage(event)).exec();

      await assert.rejects(failureOf(events.subscribe('bad', () => {}, { replay: 5 })), { code: 'UNAVAILABLE' });
      const replayed = [];
      await events.subscribe('good', (data) => replayed.push(data), { replay: 5 }).ready;
      assert.deepEqual(replayed, ['some data']);
    });
  }
});
