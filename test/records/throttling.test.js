import assert from 'node:assert/strict';
import { clusterOn, sharedRedis } from '../cluster/support.js';
import { startEdge } from '../edge/tiers.js';
import { connect, startNode } from '../support/nodes.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { becomes, history, open, outcomes, range, watch } from './support.js';

/** No test lasts this long, so a change that is held for it is never sent. */
const NEVER_MS = 60_000;
const UPDATES = ['Snapshot', 'Replaced', 'Patched'];

/** `start()` gives the places that the writer and the readers connect to. */
function paces(start) {
  let writer;
  let place;
  beforeEach(async () => {
    const [writersPlace, readersPlace] = await start();
    [writer, place] = [await connect(writersPlace), readersPlace];
  });

  /** A raw client that watches with each `[selector, everyMs]`. */
  async function rawWatches(...watches) {
    const raw = await connectRaw(place);
    for (const [index, [selector, everyMs]] of watches.entries()) {
      raw.send('Watch', index + 1, selector, false, everyMs);
      await raw.next('Ok');
    }
    const updates = () => raw.messages.filter(({ name }) => UPDATES.includes(name));
    const versionsOf = (record) => updates().flatMap(({ fields }) => (fields[0] === record ? [fields[1]] : []));
    return Object.assign(raw, { versionsOf });
  }

  async function count(name, from, to) {
    for (let n = from; n <= to; n++) await writer.records.set(name, { n });
  }

  it('sends the first change of each name at once, and no other within the period', async () => {
    const raw = await rawWatches(['fx/*', NEVER_MS]);
    await count('fx/a', 1, 5);
    await count('fx/b', 1, 1);
    await until(() => raw.versionsOf('fx/b').length > 0);
    assert.deepEqual([raw.versionsOf('fx/a'), raw.versionsOf('fx/b')], [[1], [1]]);
  });

  it('sends the latest value or deletion always, and at most one a period', async () => {
    const raw = await rawWatches(['fx/*', 100]);
    const { values } = await watch(await connect(place), 'fx/*', { everyMs: 100 });
    const startedAt = performance.now();
    await count('fx/a', 1, 200);
    await until(() => raw.versionsOf('fx/a').at(-1) === 200);
    assert.ok(raw.versionsOf('fx/a').length <= 1 + (performance.now() - startedAt) / 100);
    await becomes(() => values.get('fx/a'), { n: 200 });
    await count('fx/a', 201, 202);
    await writer.records.delete('fx/a');
    await becomes(() => values.size, 0);
  });

  it('sends one message for a burst of writes', async () => {
    const raw = await rawWatches(['fx/*', NEVER_MS]);
    await Promise.all(range(100).map((n) => writer.records.set('fx/a', n)));
    await count('fx/b', 1, 1);
    await until(() => raw.versionsOf('fx/b').length > 0 && raw.versionsOf('fx/a').length > 0);
    assert.equal(raw.versionsOf('fx/a').length, 1);
  });

  it("sends a name by the fastest of a connection's subscriptions alone", async () => {
    const raw = await rawWatches(['**', 20], ['fx/*', 30], ['fx/a', 0]);
    const onlySlow = await rawWatches(['fx/*', 30]);
    await count('fx/a', 1, 50);
    await count('fx/b', 1, 1);
    await until(() => onlySlow.versionsOf('fx/a').at(-1) === 50);
    await count('fx/c', 1, 1);
    await until(() => raw.versionsOf('fx/c').length > 0);
    assert.deepEqual([raw.versionsOf('fx/a'), raw.versionsOf('fx/b')], [range(51).slice(1), [1]]);
  });

  it('leaves a connection out only for the names that it gets faster', async () => {
    const raw = await rawWatches(['fx/a', 0], ['fx/*', NEVER_MS]);
    const other = await rawWatches(['fx/b', 0]);
    await count('fx/a', 1, 1);
    await count('fx/b', 1, 1);
    await becomes(() => [raw.versionsOf('fx/a'), raw.versionsOf('fx/b'), other.versionsOf('fx/b')], [[1], [1], [1]]);
  });

  it('sends what the fastest subscription still owed when it ends', async () => {
    const raw = await rawWatches(['fx/*', 50_000], ['**', NEVER_MS]);
    await count('fx/a', 1, 3);
    await count('fx/b', 1, 1);
    await until(() => raw.versionsOf('fx/b').length > 0);
    raw.send('Release', 1);
    await becomes(() => raw.versionsOf('fx/a'), [1, 3]);
  });

  it('calls each handle of a client at its own pace', async () => {
    await count('fx/a', 1, 1);
    const reader = await connect(place);
    const [fast, slow] = [await open(reader, 'fx/a'), await open(reader, 'fx/a', { everyMs: NEVER_MS })];
    const { calls } = await watch(reader, 'fx/*', { everyMs: NEVER_MS });
    const [seenFast, seenSlow] = [history(fast, 'n'), history(slow, 'n')];
    await count('fx/a', 2, 5);
    await becomes(() => seenFast, [1, 2, 3, 4, 5]);
    assert.deepEqual(seenSlow, [1, 2]);
    assert.deepEqual(
      calls.map(([, , version]) => version),
      [1, 2],
    );
  });

  it('shows a writer its own writes at once', async () => {
    const client = await connect(place);
    const { values } = await watch(client, 'fx/*', { everyMs: NEVER_MS });
    const doc = await open(client, 'doc', { everyMs: NEVER_MS });
    const seen = history(doc);
    for (const n of [1, 2, 3]) {
      await client.records.set('fx/a', n);
      await becomes(() => values.get('fx/a'), n);
      const version = doc.set(n);
      assert.equal(seen.at(-1), n);
      await becomes(() => doc.version, await version);
    }
  });

  it('tells a paced watch of providers', async () => {
    const reader = await connect(place);
    const provided = [];
    await count('fx/a', 1, 1);
    await reader.records.watch('fx/*', (_, { hasProvider }) => provided.push(hasProvider), { everyMs: 10 }).ready;
    await writer.records.listen('fx/*', () => () => {}).ready;
    await open(await connect(place), 'fx/a', { everyMs: 10 });
    await becomes(() => provided, [false, true]);
  });
}

describe('everyMs', () => {
  describe('on one node', () => paces(async () => Array(2).fill(await startNode())));

  describe('on an edge', () => {
    paces(async () => {
      const origin = await startNode();
      return [origin, await startEdge(origin)];
    });
  });

  describe('in a cluster', () => {
    const redis = sharedRedis();
    paces(() => clusterOn(redis).startMany(2));
  });

  it('is refused outside its range, and past eight different values', async () => {
    const node = await startNode();
    const { records } = await connect(node);
    const openAll = (values) => outcomes(values.map((everyMs) => records.open('doc', { everyMs }).ready));
    assert.deepEqual(await openAll([-1, 60_001, NaN, '250']), Array(4).fill('INVALID_OPTION'));
    assert.deepEqual(await openAll(range(10)), [...Array(9).fill(undefined), 'LIMIT_EXCEEDED']);
    const raw = await connectRaw(node);
    raw.send('Watch', 1, '*', false, 60_001);
    assert.equal((await raw.next('Fail'))[1], 'INVALID_OPTION');
  });
});
