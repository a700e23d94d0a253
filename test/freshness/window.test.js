import assert from 'node:assert/strict';
import { becomes, range, watch } from '../records/support.js';
import { connect, startNode } from '../support/nodes.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';

const WRITES = 300;
const TEXT = 'x'.repeat(1000);
const ALL_VERSIONS = range(WRITES).map((n) => n + 1);
const WHOLE_VALUES = { topics: [{ match: '**', deltas: false }] };

const named = (raw, wanted) => raw.messages.filter(({ name }) => name === wanted);

async function burst({ records }) {
  await Promise.all(range(WRITES).map((n) => records.set('a', TEXT + n)));
}

/** A reader that echoes only when the test does it. */
async function startWatching(options) {
  const node = await startNode({ ...WHOLE_VALUES, ...options });
  const [writer, raw] = [await connect(node), await connectRaw(node, { capabilities: ['freshness'] })];
  raw.send('Watch', 1, '*');
  raw.send('Subscribe', 2, 'news');
  await until(() => named(raw, 'Ok').length === 2);
  return { node, writer, raw };
}

describe('the window of a reader of records', () => {
  it('lets a reader that keeps up have every version of a burst that is many times as large, and then an event', async () => {
    const node = await startNode(WHOLE_VALUES);
    const [writer, reader] = [await connect(node), await connect(node)];
    const { calls } = await watch(reader, '*');
    await watch(reader, 'a');
    let callsAtEvent;
    await reader.events.subscribe('news', () => (callsAtEvent = calls.length)).ready;
    await burst(writer);
    writer.events.emit('news', 1);
    await becomes(() => calls.map(([, , version]) => version), ALL_VERSIONS);
    await becomes(() => callsAtEvent, WRITES);
  });

  it('is 3 kB until the reader echoes, and what waited is conflated but for events', async () => {
    const { writer, raw } = await startWatching();
    await burst(writer);
    writer.events.emit('news', 1);
    await until(() => named(raw, 'Event').length > 0);
    assert.equal(named(raw, 'Replaced').length, 3);

    await until(() => {
      raw.send('Echo', named(raw, 'Marker').at(-1).fields[0]);
      return named(raw, 'End').length > 0;
    });
    const versions = ['Replaced', 'Snapshot'].flatMap((name) => named(raw, name).map(({ fields }) => fields[1]));
    assert.deepEqual(versions, [...ALL_VERSIONS.slice(0, 3), WRITES]);
    assert.equal(named(raw, 'Event').length, 1);
  });

  it('conflates what waits before that can pass limits.unsentBytes', async () => {
    const { writer, raw } = await startWatching({ limits: { unsentBytes: 64 * 1024 } });
    await burst(writer);
    await until(() => {
      raw.send('Echo', named(raw, 'Marker').at(-1).fields[0]);
      return named(raw, 'Snapshot').some(({ fields }) => fields[1] === WRITES);
    });
    assert.equal(raw.isClosed, false);
  });

  it('loses nothing that waits when the node closes the connection', async () => {
    const { node, writer, raw } = await startWatching();
    await burst(writer);
    await writer.events.emit('news', 1, { confirm: true });
    await node.close({ drainMs: 0 });
    await raw.closed();
    const names = raw.messages.map(({ name }) => name).filter((name) => name === 'Event' || name === 'Bye');
    assert.deepEqual(names, ['Event', 'Bye']);
  });

  it("shows the operator a reader's lag, although its socket has taken all output", async () => {
    const { node, writer, raw } = await startWatching();
    await burst(writer);
    const lagging = async () => (await node.connections()).filter(({ lagMs }) => lagMs > 0);
    await becomes(async () => (await lagging()).map(({ handles }) => handles), [2]);
    await until(async () => {
      raw.send('Echo', named(raw, 'Marker').at(-1).fields[0]);
      return (await lagging()).length === 0;
    });
  });
});
