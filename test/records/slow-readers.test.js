import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { becomes, connectThroughProxy, history, open, range } from './support.js';

const KIB = 1024;

describe('a reader that stops reading', function () {
  this.timeout(30_000);
  const WRITES = 400;

  /** Writes 40 MB, far more than the send limit and the kernel's buffers take, while one reader is stalled. */
  async function outpace(conflate) {
    const node = await startNode({ limits: { unsentBytes: 2048 * KIB }, topics: [{ match: '**', conflate }] });
    const [writer, slow] = [await connect(node), await connectThroughProxy(node)];
    await writer.records.set('gone', 1);
    const [doc, gone, healthy] = [
      await open(slow, 'doc'),
      await open(slow, 'gone'),
      await open(await connect(node), 'doc'),
    ];
    const [seen, seenByHealthy] = [history(doc, 'n'), history(healthy, 'n')];
    slow.proxy.stall('down');
    for (let n = 1; n <= WRITES; n++) await writer.records.set('doc', { n, text: String(n % 10).repeat(100 * KIB) });
    await writer.records.delete('gone');
    await becomes(() => seenByHealthy, [undefined, ...range(WRITES).map((n) => n + 1)]);
    slow.proxy.restore();
    await becomes(() => [doc.value, gone.value], [healthy.value, undefined]);
    assert.ok(seen.length < WRITES / 2);
    return slow;
  }

  it('skips to the latest values and deletions, on the same connection', async () => {
    assert.deepEqual((await outpace(true)).statuses, ['open']);
  });

  it('is closed and resumes, where conflate is off', async () => {
    assert.deepEqual((await outpace(false)).statuses, ['open', 'reconnecting', 'open']);
  });

  it('stays connected with a backlog of snapshots and a long list of skipped names @slow', async () => {
    const node = await startNode({ limits: { unsentBytes: 1024 * KIB } });
    const [writer, slow] = [await connect(node), await connectThroughProxy(node)];
    await Promise.all(range(60).map((n) => writer.records.set(`doc/large/${n}`, 'x'.repeat(300 * KIB))));
    const names = new Set();
    const handle = slow.records.watch('doc/**', (_, { name }) => {
      if (names.add(name).size === 1) slow.proxy.stall('down');
    });
    await until(() => names.size > 0);
    // The core counts each of these names as 89 bytes, so together they come just under the limit.
    const small = range(11_700).map((n) => `doc/${10_000 + n}`);
    await Promise.all(small.map((name) => writer.records.set(name, 'y'.repeat(100))));
    slow.proxy.restore();
    await handle.ready;
    await until(() => names.size === 60 + small.length, 20_000);
    assert.deepEqual([slow.statuses, slow.errors], [['open'], []]);
  });
});

describe('a watch', function () {
  this.timeout(120_000);

  async function assertLoadsDuringWrites(count, limits, bytesPerSecond) {
    const node = await startNode({ limits });
    const writer = await connect(node);
    const text = 'x'.repeat(1000);
    const expected = new Map(range(count).map((at) => [`doc/${at}`, 0]));
    for (const [at, name] of [...expected.keys()].entries()) {
      writer.records.set(name, { text, n: 0 });
      if (at % 5000 === 4999) await writer.flush();
    }
    await writer.flush();

    const reader = bytesPerSecond ? await connectThroughProxy(node) : await connect(node);
    reader.proxy?.throttle(bytesPerSecond, 'down');
    const copies = new Map();
    const handle = reader.records.watch('doc/*', (value, { name }) => {
      if (value) copies.set(name, value.n);
      else copies.delete(name);
    });
    let step = 0;
    const write = () => {
      const name = `doc/${(++step * 7919) % (count + 100)}`;
      if (step % 10 === 0) {
        expected.delete(name);
        return writer.records.delete(name);
      }
      expected.set(name, step);
      return writer.records.set(name, { text, n: step });
    };
    const untouched = new Set(expected.keys());
    const missingWhenReady = handle.ready.then(() =>
      [...untouched].filter((name) => expected.get(name) === 0 && !copies.has(name)),
    );
    while (handle.status === 'loading') await Promise.all(range(20).map(write));

    assert.deepEqual(await missingWhenReady, []);
    // The reader may have to be sent every record again, and on a busy machine the proxy is far slower than its rate.
    const hasCaughtUp = () =>
      copies.size === expected.size && [...expected].every(([name, n]) => copies.get(name) === n);
    await until(hasCaughtUp, 60_000);
    assert.ok(step > 100, `Only ${step} writes were made meanwhile`);
    assert.deepEqual([reader.statuses, reader.errors], [['open'], []]);
  }

  it('loads 100,000 records of 1 KB completely, during writes, within the send limit @slow', async () => {
    await assertLoadsDuringWrites(100_000);
  });

  it('loads many times the send limit over a slow connection @slow', async () => {
    await assertLoadsDuringWrites(8000, { unsentBytes: 1024 * KIB }, 8000 * KIB);
  });

  it('finishes loading although the writes outpace its connection @slow', async () => {
    await assertLoadsDuringWrites(8000, { unsentBytes: 1024 * KIB }, 3000 * KIB);
  });
});
