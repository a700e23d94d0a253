import assert from 'node:assert/strict';
import { MessageReader } from '../../dist/protocol/message-reader.js';
import { MessageWriter } from '../../dist/protocol/message-writer.js';
import { codeBlocks, readPage } from '../support/docs.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { connectRaw, openRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { hex, message, messageTypes } from '../support/wire.js';

const PAGE = 'docs/protocol.md';
const types = new Map(messageTypes);

/** Each line is a message's name, its fields as JSON, two or more spaces, and its bytes. */
const vectors = codeBlocks(PAGE, 'vectors')
  .flatMap((block) => block.split('\n').filter(Boolean))
  .map((line) => {
    const [, title, bytes] = /^(.*?) {2,}((?:[0-9a-f]{2} ?)+)$/.exec(line) ?? assert.fail(`Not a vector: ${line}`);
    const [name] = title.split(' ');
    return { title, name, fields: jsonValues(title.slice(name.length)), bytes: hex(bytes) };
  });

/** The JSON values that spaces separate in `text`. */
function jsonValues(text) {
  const values = [];
  let pending = '';
  for (const word of text.split(' ')) {
    pending += ` ${word}`;
    try {
      values.push(JSON.parse(pending));
      pending = '';
    } catch {
      // The value goes on after this space.
    }
  }
  assert.equal(pending.trim(), '', 'Fields must be JSON');
  return values;
}

const bytesOf = (title) => vectors.find((vector) => vector.title.startsWith(title)).bytes;

async function assertReceives(raw, title) {
  const expected = bytesOf(title);
  await until(() => raw.messages.some(({ bytes }) => bytes.equals(expected)));
}

describe('the byte vectors of the protocol page', () => {
  for (const { title, name, fields, bytes } of vectors) {
    it(`are what the codec writes and reads for ${title}`, () => {
      assert.deepEqual(message(name, ...fields), bytes);

      const writer = new MessageWriter().begin(types.get(name));
      for (const field of fields) writer.value(field);
      assert.deepEqual(Buffer.from(writer.end().take()), bytes);

      const reader = new MessageReader(bytes).moveTo(0);
      assert.equal(reader.type, types.get(name));
      assert.deepEqual(
        fields.map(() => reader.value()),
        fields,
      );
      assert.equal(reader.position, bytes.length);
    });
  }

  it('log in, flush and subscribe on a running node, which answers with the same bytes', async () => {
    const raw = await openRaw(await startNode({ heartbeatMs: 200 }));
    raw.sendBytes(...['Hello {}', 'Subscribe 1 "fx/*"', 'Event "fx/gbpusd"', 'Flush 300'].map(bytesOf));
    await assertReceives(raw, 'Ok 300');
    assert.deepEqual(
      raw.messages.map(({ name }) => name).filter((name) => name !== 'Heartbeat'),
      ['Welcome', 'Ok', 'Event', 'Ok'],
    );
    await assertReceives(raw, 'Event "fx/gbpusd"');
    await assertReceives(raw, 'Heartbeat');
  });

  it('release a subscription, and emit to the client library', async () => {
    const node = await startNode();
    const raw = await connectRaw(node);
    const seen = await collect(await connect(node), '**');
    raw.sendBytes(...['Subscribe 1 "fx/*"', 'Release 1', 'Event "fx/gbpusd"', 'Emit 2 1'].map(bytesOf));
    assert.deepEqual([await raw.next('Ok'), await raw.next('Ok')], [[1], [2]]);
    assert.deepEqual(raw.messages, []);
    await until(() => seen.data.length === 2);
    assert.deepEqual(seen.data, [1.34325, 'hi']);
  });
});

describe('the message types', () => {
  it('each have a name and a number of their own', () => {
    assert.equal(types.size, messageTypes.length);
    assert.equal(new Set(types.values()).size, messageTypes.length);
  });

  it('are all on the protocol page, with their numbers', () => {
    const rows = readPage(PAGE).matchAll(/^\| (0x[0-9a-f]{2}) +\| `(\w+)`/gim);
    assert.deepEqual(new Map([...rows].map(([, type, name]) => [name, Number(type)])), types);
  });
});
