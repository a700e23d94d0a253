import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { assertRefused } from '../cli/assertions.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { runCli, stopProcesses } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { connectFlaky, emitAll, range, TOPICS } from './support.js';

const FIXTURES = new URL('../fixtures/format-1/', import.meta.url);
const SAMPLE = readFileSync(new URL('history.jsonl', FIXTURES), 'utf8');

const event = (name, data, more) => JSON.stringify({ type: 'event', name, time: 5, ...more, data });
const exportOf = (...lines) =>
  ['{"type":"millrace-export","format":1}', ...lines, `{"type":"end","count":${lines.length}}`, ''].join('\n');

async function succeed(args, input) {
  const result = await runCli(args, { input });
  assert.equal(result.code, 0, result.stderr);
  return result;
}

const exported = async (...where) => (await succeed(['export', ...where])).stdout;

/** What `collect` has seen, without the positions, which belong to one store. */
const contentOf = ({ data, infos }) => [data, infos.map((info) => ({ ...info, position: undefined }))];

describe('history in an export @slow', () => {
  let data;
  beforeEach(() => (data = temporaryFolder()));
  afterEach(stopProcesses);

  it('comes back to the byte', async () => {
    const { stderr } = await succeed(['import', '--data', data], SAMPLE);
    assert.equal(stderr, 'millrace: Imported 1 record and 4 events\n');
    assert.equal(await exported('--data', data), SAMPLE);
  });

  it('is read from a data folder of format 1', async () => {
    cpSync(new URL('history-folder', FIXTURES), data, { recursive: true });
    assert.equal(await exported('--data', data), SAMPLE);
  });

  it('may be larger than a page, with its names mixed', async () => {
    const lineOf = (serial) => event(`chat/${serial % 2}`, [serial, 'x'.repeat(1000)]);
    await succeed(['import', '--data', data], exportOf(...range(0, 3000).map(lineOf)));
    const byName = range(0, 3000).toSorted((a, b) => (a % 2) - (b % 2));
    assert.equal(await exported('--data', data), exportOf(...byName.map(lineOf)));
  });

  it('goes on expiring', async () => {
    const fresh = event('a', 2, { time: Date.now(), ttl: 600_000 });
    await succeed(['import', '--data', data], exportOf(event('a', 1, { ttl: 600_000 }), fresh));
    assert.equal(await exported('--data', data), exportOf(fresh));
  });

  it('replaces the history of the same name, and only with --overwrite', async () => {
    await succeed(['import', '--data', data], exportOf(event('a', 1), event('b', 1), event('b', 2)));
    const input = exportOf(event('b', 3), event('b', 4));
    assertRefused(await runCli(['import', '--data', data], { input }), /already has history: pass --overwrite/);
    await succeed(['import', '--data', data, '--overwrite'], input);
    assert.equal(await exported('--data', data), exportOf(event('a', 1), event('b', 3), event('b', 4)));
  });

  for (const [line, message] of [
    [event('a/*', 1), /Line 3: .*wildcard/],
    [event('a'), /Line 3: .*no "data"/],
    [event('a', 1, { time: '2030-01-31' }), /Line 3: The "time"/],
    [event('a', 1, { ttl: 0 }), /Line 3: The "ttl"/],
    [event('a', 1, { ttl: 1e15 }), /Line 3: The "ttl"/],
    [event('a', 1, { sender: 7 }), /Line 3: The "sender"/],
    [event('a', 1, { sender: '\ud800' }), /Line 3: The "sender"/],
  ]) {
    it(`is not imported at all with the line ${line}`, async () => {
      assertRefused(await runCli(['import', '--data', data], { input: exportOf(event('a', 1), line) }), message);
      assert.equal(await exported('--data', data), exportOf());
    });
  }

  /** Exports a node's history, imports it at `where`, and has a client of the old node come back to a node there. */
  async function move(where, options) {
    const old = await startNode({ data, topics: TOPICS });
    const [writer, reader] = await Promise.all([connect(old), connectFlaky(old)]);
    await emitAll(writer, 'chat/1', [1, new Date(2)]);
    const before = await reader.collect('chat/*', { replay: 5 });
    await writer.close();
    let node;
    await reader.away(async () => {
      await old.close({ drainMs: 0 });
      await succeed(['import', ...where, '--overwrite'], await exported('--data', data));
      node = await startNode({ topics: TOPICS, port: old.port, ...options });
    });
    assert.deepEqual([before.data, before.gaps], [[1, new Date(2)], 1]);
    const after = await collect(await connect(node), 'chat/*', { replay: 5 });
    assert.deepEqual(contentOf(after), contentOf(before));
  }

  it('is not taken for missed events by a client of the folder that it is imported into', () =>
    move(['--data', data], { data }));

  describe('and a cluster', () => {
    needs('redis-server');

    it('moves there with its times and senders', async () => {
      const { url } = await startRedis();
      await move(['--redis', url], { redis: url });
    });

    it('does not reach the subscribers of running nodes, who are told of a gap', async () => {
      const { url } = await startRedis();
      const node = await startNode({ redis: url, topics: TOPICS });
      const client = await connect(node);
      const seen = await collect(client, 'chat/*');
      await succeed(['import', '--redis', url], exportOf(event('chat/1', 'imported')));
      await emitAll(client, 'chat/1', ['live']);
      await until(() => seen.data.includes('live'));
      assert.deepEqual([seen.data, seen.gaps > 0], [['live'], true]);
      assert.deepEqual((await collect(client, 'chat/1', { replay: 5 })).data, ['imported', 'live']);
      await node.close({ drainMs: 0 });
    });

    it('comes back from there', async () => {
      const { url } = await startRedis();
      await succeed(['import', '--redis', url], SAMPLE);
      await succeed(['import', '--data', data], await exported('--redis', url));
      assert.equal(await exported('--data', data), SAMPLE);
    });
  });
});
