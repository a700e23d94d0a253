import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { clusterOn, range, sharedRedis } from '../cluster/support.js';
import { LOGINS, startEdge } from '../edge/tiers.js';
import { HOUR, passes } from '../expiry/support.js';
import { begin, outcomeOf } from '../http/support.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { until } from '../support/wait.js';

const OPTIONS = { ...LOGINS, topics: [{ match: 'chat/*', history: { size: 20 }, sender: true }] };
const PARTS = ['a/part', 'm-part', 'n/part', 'z/part'];
const HEADER = { type: 'millrace-export', format: 1 };

const linesOf = (text) => text.trim().split('\n').map(JSON.parse).slice(1, -1);
const exportOf = (lines) =>
  [HEADER, ...lines, { type: 'end', count: lines.length }].map((line) => `${JSON.stringify(line)}\n`).join('');

async function succeed(args, input) {
  const { code, stdout, stderr } = await runCli(args, { input });
  assert.equal(code, 0, stderr);
  return stdout;
}

const backUp = (node) => succeed(['export', '--url', node.url, '--token', 'admin']);

/** Enough to take many pages, and more than a socket's buffers hold. */
async function fill({ records }, count = 3000) {
  await Promise.all(range(count).map((index) => records.set(`m/${index}`, 'x'.repeat(3000))));
}

/** Starts a backup, and leaves it unread once records come. The result reads on, and gives the text of the last line. */
async function stalledBackup(node) {
  const [response] = await once(begin(node, 'POST', '/backup', { token: 'admin' }).end(), 'response');
  await until(() => response.readableLength > 1000);
  return async () => {
    const text = Buffer.concat(await response.toArray()).toString();
    return Buffer.from(text.trim().split('\n').at(-1), 'base64').toString();
  };
}

/** Goes through the same steps again and again, on the first and the last names of a backup. */
function keepWriting(client) {
  const { records, events } = client;
  const state = { round: 0, isStopped: false };
  const done = (async () => {
    await records.set('a/large', { round: 0, padding: 'x'.repeat(9000) });
    while (!state.isStopped) {
      const round = state.round + 1;
      await records.patch('a/large', [{ op: 'increment', path: 'round' }]);
      await records.set(`a/made/${round}`, round);
      await events.emit('chat/1', round, { confirm: true });
      await records.set('a/lock', round, round % 2 ? { ttl: HOUR } : {});
      await records.delete(`a/made/${round - 1}`);
      await records.patch('z/last', [{ op: 'increment', path: 'round' }]);
      await client.transaction((tx) => PARTS.forEach((name) => tx.set(name, round, { ttl: HOUR })));
      state.round = round;
    }
  })();
  const stop = () => {
    state.isStopped = true;
    return done;
  };
  return Object.assign(state, { stop });
}

/** The steps of `keepWriting` that an export shows must be all those up to one of them. */
function assertOneMoment(lines) {
  const records = new Map(lines.filter(({ type }) => type === 'record').map((line) => [line.name, line]));
  const events = lines.filter(({ type }) => type === 'event').map(({ data }) => data);
  const { round } = records.get('a/large').value;
  const lock = records.get('a/lock');
  const made = [...records.keys()].filter((name) => name.startsWith('a/made/'));
  const steps = [
    made.includes(`a/made/${round}`) ? round : round - 1,
    events.at(-1),
    lock.value,
    made.includes(`a/made/${round - 1}`) ? round - 1 : round,
    records.get('z/last').value.round,
    records.get(PARTS[0]).value,
  ];
  assert.equal(new Set(PARTS.map((name) => records.get(name).value)).size, 1);
  assert.ok(PARTS.every((name) => records.get(name).expiresAt > Date.now()));
  assert.match(steps.map((each) => round - each).join(''), /^0*1*$/);
  assert.ok(made.length === 1 || made.length === 2, made.join());
  assert.deepEqual(
    events,
    range(20).map((index) => events.at(-1) - 19 + index),
  );
  assert.equal(lock.expiresAt > Date.now(), lock.value % 2 === 1);
  assert.equal(records.get('a/large').version, round + 1);
  assert.equal([...records.keys()].filter((name) => name.startsWith('m/')).length, 3000);
}

describe('A backup @slow', function () {
  this.timeout(120_000);
  const redis = sharedRedis();

  /** Each starts a new store, and gives a node to back up, a node to write to, and the flags of the store. */
  const STORES = {
    'a data folder': async () => {
      const data = temporaryFolder();
      const start = () => startNode({ ...OPTIONS, data });
      return { start, flags: ['--data', data], startTwo: async () => Array(2).fill(await start()) };
    },
    'a cluster': async () => {
      const { start, startMany, prefix } = clusterOn(redis, OPTIONS);
      return { start, flags: ['--redis', redis.url, '--prefix', prefix], startTwo: () => startMany(2) };
    },
  };

  for (const [title, open] of Object.entries(STORES)) {
    it(`of ${title} is of one moment, under writes`, async () => {
      const [node, other] = await (await open()).startTwo();
      const client = await connect(other, { token: 'ada' });
      await fill(client);
      const writing = keepWriting(client);
      await until(() => writing.round > 20);
      const texts = await Promise.all([backUp(node), backUp(other)]).finally(writing.stop);
      for (const text of texts) assertOneMoment(linesOf(text));
    });

    it(`of ${title} equals its export, and import --replace takes the store back to it`, async () => {
      const { start, flags } = await open();
      let node = await start();
      let client = await connect(node, { token: 'ada' });
      await client.records.set('doc', 1);
      await client.records.set('doc', { due: new Date(0), bytes: Uint8Array.of(1) });
      await client.records.set('lock', 1, { ttl: HOUR });
      await client.records.set('gone', 1, { ttl: 1 });
      await client.events.emit('chat/1', 'kept', { confirm: true });
      await node.ban('mallory');
      const backup = await backUp(node);
      assert.deepEqual(
        linesOf(backup).map(({ name, version, expiresAt }) => [name.slice(0, 11), version, expiresAt > Date.now()]),
        [
          ['doc', 2, false],
          ['lock', 1, true],
          ['$admin/bans', 1, false],
          ['chat/1', undefined, false],
        ],
      );
      await client.close();
      await node.close();
      assert.equal(await succeed(['export', ...flags]), backup);

      node = await start();
      client = await connect(node, { token: 'ada' });
      await Promise.all([client.records.delete('doc'), client.records.set('lock', 2), fill(client, 1500)]);
      for (const name of ['chat/1', 'chat/2', 'chat/2']) await client.events.emit(name, 'later', { confirm: true });
      await Promise.all([node.unban('mallory'), node.ban('eve'), client.close()]);
      await node.close();
      await succeed(['import', '--replace', ...flags], backup);

      node = await start();
      assert.equal(await backUp(node), backup);
      client = await connect(node, { token: 'eve' });
      await client.events.emit('chat/2', 'new', { confirm: true });
      assert.deepEqual((await collect(client, 'chat/*', { replay: 20 })).data, ['kept', 'new']);
    });

    it(`is imported into ${title} with its expiry times`, async () => {
      const { start, flags } = await open();
      const record = (name, expiresAt) => ({ type: 'record', name, version: 1, expiresAt, value: 1 });
      await succeed(['import', ...flags], exportOf([record('past'), record('kept')]));
      const soon = Date.now() + 1500;
      await succeed(['import', '--overwrite', ...flags], exportOf([record('past', 1), record('soon', soon)]));
      await passes(soon - Date.now());
      assert.equal(await succeed(['export', ...flags]), exportOf([record('kept')]));
      assert.deepEqual(await (await connect(await start(), { token: 'ada' })).records.list('**'), ['kept']);
    });
  }

  it('changes nothing with --replace if a line is bad', async () => {
    const flags = ['--data', temporaryFolder()];
    const good = exportOf([{ type: 'record', name: 'a', version: 1, value: 1 }]);
    await succeed(['import', ...flags], good);
    const input = exportOf([{ type: 'record', name: 'b', version: 1, expiresAt: '2030-01-01', value: 1 }]);
    const { stderr } = await runCli(['import', '--replace', ...flags], { input });
    assert.match(stderr, /Line 2: The "expiresAt" must be .* Nothing was imported/);
    assert.equal(await succeed(['export', ...flags]), good);
  });

  it('is for admins, and not of an edge, and a failed one leaves no files', async () => {
    const node = await startNode(OPTIONS);
    const edge = await startEdge(node, LOGINS);
    assert.equal(await outcomeOf(node, 'POST', '/backup'), '401 UNAUTHENTICATED');
    const env = { TMPDIR: temporaryFolder() };
    const file = join(temporaryFolder(), 'backup.jsonl');
    const failures = [
      [['--url', node.url, '--token', 'ada'], /Only admins/],
      [['--url', edge.url, '--token', 'admin'], /back up its origin/],
      [['--url', 'nowhere'], /--url must be/],
      [['--url', node.url, '--data', 'folder'], /cannot be used with/],
    ];
    for (const [flags, message] of failures) {
      const { code, stderr } = await runCli(['export', ...flags, file], { env });
      assert.notEqual(code, 0);
      assert.match(stderr, message);
    }
    assert.deepEqual([existsSync(file), readdirSync(env.TMPDIR)], [false, []]);
  });

  it('never takes its node from MILLRACE_URL', async () => {
    const node = await startNode();
    const { stderr } = await runCli(['export'], { cwd: temporaryFolder(), env: { MILLRACE_URL: node.url } });
    assert.match(stderr, /There is no Millrace store/);
  });

  it('is given up when its reader is too slow for the writes, which go on', async () => {
    const node = await startNode(OPTIONS);
    const client = await connect(node, { token: 'ada' });
    await fill(client, 8000);
    const finish = await stalledBackup(node);
    for (const index of range(150)) await client.records.set('a', Buffer.alloc(500_000, index));
    assert.match(await finish(), /changes faster than the backup is read/);
  });

  it('counts what waits for its reader against limits.bufferedBytes', async () => {
    const node = await startNode({ ...OPTIONS, limits: { bufferedBytes: 8 * 2 ** 20 } });
    const client = await connect(node, { token: 'ada' });
    await fill(client, 8000);
    const finish = await stalledBackup(node);
    for (const index of range(40)) await client.records.set('a', Buffer.alloc(500_000, index));
    assert.match(await finish(), /changes faster than the backup is read/);
  });

  it('is refused while four others are under way', async () => {
    const node = await startNode(OPTIONS);
    await fill(await connect(node, { token: 'ada' }), 8000);
    const finishes = await Promise.all(range(4).map(() => stalledBackup(node)));
    const { code, stderr } = await runCli(['export', '--url', node.url, '--token', 'admin']);
    assert.deepEqual([code, /4 backups at a time/.test(stderr)], [1, true]);
    await Promise.all(finishes.map((finish) => finish()));
  });

  it('is given up when the node loses Redis', async () => {
    const node = await clusterOn(redis, OPTIONS).startBehindProxy();
    await fill(await connect(node, { token: 'ada' }), 8000);
    const finish = await stalledBackup(node);
    node.proxy.cut();
    assert.match(await finish(), /the backup was given up|Redis is away/);
  });
});
