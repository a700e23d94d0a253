import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterTest } from '../support/cleanup.js';
import { connect, startNode } from '../support/nodes.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { becomes, connectThroughProxy, open, range, watch } from './support.js';

const RECORDS = 20;
const TEXT = 'x'.repeat(1000);
const versionsIn = (raw) => raw.messages.flatMap(({ name, fields }) => (name === 'Replaced' ? [fields[1]] : []));

/** Writes twenty records 1,000 times a second. */
async function write({ records }, forMs) {
  const startedAt = Date.now();
  for (let now = startedAt, written = 0; now < startedAt + forMs; now = Date.now()) {
    for (; written < now - startedAt; written++) void records.set(`fx/${written % RECORDS}`, { at: now, written });
    await sleep(10);
  }
}

describe('a reader whose link stalls @slow', function () {
  this.timeout(30_000);

  it('has stale record handles while it is over 2 s behind, and live subscriptions', async () => {
    const node = await startNode();
    const [writer, reader] = [await connect(node), await connectThroughProxy(node)];
    const [quiet, { handle, values }] = [await open(reader, 'quiet'), await watch(reader, 'fx/*')];
    const events = reader.events.subscribe('news', () => {});
    await events.ready;
    const writing = write(writer, 4500);
    await until(() => values.get('fx/0')?.written > 1000);
    reader.proxy.stall('down');
    await becomes(() => [handle.status, quiet.status, events.status], ['stale', 'stale', 'live']);
    await writing;
    reader.proxy.restore();
    await becomes(() => [handle.status, quiet.status], ['live', 'live']);
    await becomes(() => values.get('fx/0'), (await writer.records.get('fx/0')).value);
  });
});

describe('a reader that keeps up @slow', function () {
  this.timeout(30_000);

  it('is sent no more markers once its records are quiet, although its round trip is long', async () => {
    const node = await startNode();
    const raw = await connectRaw(node, { capabilities: ['freshness'] });
    const markers = () => raw.messages.filter(({ name }) => name === 'Marker');
    let seen = 0;
    const echoing = setInterval(() => {
      for (const { fields } of markers().slice(seen)) setTimeout(() => raw.send('Echo', fields[0]), 300);
      seen = markers().length;
    }, 5);
    afterTest(() => clearInterval(echoing));
    raw.send('Watch', 1, '*');
    await raw.next('Ok');
    const { records } = await connect(node);
    for (const n of range(10)) await Promise.all([records.set('a', String(n).repeat(10_000)), sleep(100)]);
    await sleep(2000);
    const count = markers().length;
    await sleep(1000);
    assert.equal(markers().length, count);
    assert.equal(markers().at(-1).fields[1], false);
  });

  it("does not spend its user's rate limit on echoes", async () => {
    const limits = { messagesPerSecond: ({ user }) => (user.id === 'reader' ? 2 : undefined) };
    const ids = ['reader', 'writer'];
    const node = await startNode({ auth: () => ({ id: ids.shift() }), limits });
    const [reader, writer] = [await connect(node), await connect(node)];
    await watch(reader, 'a');
    for (const n of range(30)) await Promise.all([writer.records.set('a', String(n % 10).repeat(10_000)), sleep(100)]);
    const startedAt = performance.now();
    await reader.records.get('b');
    const tookMs = performance.now() - startedAt;
    assert.ok(tookMs < 2000, `${tookMs} ms`);
  });
});

describe('markers', () => {
  async function startWatching(hello) {
    const node = await startNode({ topics: [{ match: '**', deltas: false }] });
    const [writer, raw] = [await connect(node), await connectRaw(node, hello)];
    raw.send('Watch', 1, '*');
    await raw.next('Ok');
    return { node, writer, raw };
  }

  /** Writes both records until the node skips the reader's changes, and once more. */
  async function writeUntilSkipped(node, { records }) {
    const writeBoth = () => Promise.all([records.set('a', TEXT), records.set('b', TEXT)]);
    await until(async () => (await writeBoth()) && (await node.connections()).some(({ lagMs }) => lagMs > 0));
    return (await writeBoth())[0];
  }

  it('hold changes back while one is not echoed, and then release them between Begin and End', async () => {
    const { node, writer, raw } = await startWatching({ capabilities: ['freshness'] });
    const version = await writeUntilSkipped(node, writer);
    // The answer comes after the marker that began the skipping.
    raw.send('Flush', 2);
    await raw.next('Ok');
    const [time] = raw.messages.findLast(({ name }) => name === 'Marker').fields;
    raw.messages.length = 0;
    raw.send('Echo', time);
    await until(() => raw.messages.some(({ name }) => name === 'End'));
    const released = raw.messages.flatMap(({ name, fields }) => (name === 'Marker' ? [] : [[name, fields[1]]]));
    const snapshot = ['Snapshot', version];
    assert.deepEqual(released, [['Begin', undefined], snapshot, snapshot, ['End', undefined]]);
  });

  it('are not released by the echo of a time that was never sent', async () => {
    const { node, writer, raw } = await startWatching({ capabilities: ['freshness'] });
    await writeUntilSkipped(node, writer);
    raw.send('Echo', 2 ** 40);
    raw.send('Get', 2, 'a');
    await raw.next('Ok');
    assert.ok(!raw.messages.some(({ name }) => name === 'Snapshot'));
  });

  it('are not sent to a reader without the capability, which gets every change while it reads', async () => {
    const { writer, raw } = await startWatching({});
    for (const _ of range(200)) await writer.records.set('a', TEXT);
    await becomes(() => versionsIn(raw), range(201).slice(1));
    assert.ok(!raw.messages.some(({ name }) => name === 'Marker'));
  });
});
