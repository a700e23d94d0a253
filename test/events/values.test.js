import assert from 'node:assert/strict';
import { collect, connect, startNode } from '../support/nodes.js';

const MIB = 1024 * 1024;
const nested = (depth) => (depth === 0 ? 0 : [nested(depth - 1)]);
const circular = {};
circular.self = circular;

describe("an event's value", () => {
  let client, seen;

  async function open(options) {
    client = await connect(await startNode(options));
    seen = await collect(client, 'a');
  }

  async function echoOf(value) {
    await client.events.emit('a', value, { confirm: true });
    return seen.data.at(-1);
  }

  beforeEach(() => open());

  it('arrives unchanged if it is JSON, bytes, a date or a 64-bit integer', async () => {
    const values = [null, false, -1, 2 ** 53 - 1, 1.34325, NaN, -Infinity, '', 'ü😀\0', 2n ** 63n, new Date(-1)];
    values.push(Uint8Array.of(0, 255), { a: [{ constructor: 1 }] }, nested(64), `\ufeff${'x'.repeat(70_000)}`);
    for (const value of values) assert.deepEqual(await echoOf(value), value);
  });

  for (const [what, sent, received] of [
    ['undefined as null', [undefined, { a: undefined }], [null, { a: null }]],
    ['-0 as 0', -0, 0],
    ['half a surrogate pair as U+FFFD', 'a\ud83d', 'a\ufffd'],
    ['a function as null', [() => {}], [null]],
    ['a Set as an array', new Set([1, 2]), [1, 2]],
    ['a Map as an object', new Map([['a', 1]]), { a: 1 }],
    ['a small bigint as a number', 5n, 5],
    ['a Buffer as a Uint8Array', Buffer.of(1, 2), Uint8Array.of(1, 2)],
    ['an ArrayBuffer as its bytes', Uint8Array.of(1, 2).buffer, Uint8Array.of(1, 2)],
    ['a Float32Array as its bytes', Float32Array.of(1.5), Uint8Array.of(0, 0, 0xc0, 0x3f)],
    ['a DataView as its bytes', new DataView(Uint8Array.of(1, 2, 3).buffer, 1), Uint8Array.of(2, 3)],
    ['an object with toJSON as its result', new URL('https://example.com/'), 'https://example.com/'],
  ]) {
    it(`arrives with ${what}`, async () => {
      assert.deepEqual(await echoOf(sent), received);
    });
  }

  for (const [what, value, code, message] of [
    ['is circular', circular, 'INVALID_VALUE', /circular/],
    ['is a symbol', Symbol('a'), 'INVALID_VALUE', /symbol/],
    ['is an invalid date', new Date(NaN), 'INVALID_VALUE', /invalid date/],
    ['has the key __proto__', JSON.parse('{"__proto__":1}'), 'INVALID_VALUE', /__proto__/],
    ['has a key that is a number', new Map([[1, 1]]), 'INVALID_VALUE', /not a string/],
    ['is nested too deep', nested(65), 'LIMIT_EXCEEDED', /limits\.depth/],
    ['is a byte too large', 'x'.repeat(MIB - 4), 'LIMIT_EXCEEDED', /limits\.valueBytes/],
    ['is far too large', 'x'.repeat(5 * MIB), 'LIMIT_EXCEEDED', /limits\.valueBytes/],
  ]) {
    it(`is refused by name when it ${what}, and the connection carries on`, async () => {
      await assert.rejects(echoOf(value), { name: 'MillraceError', code, message, topic: 'a' });
      client.events.emit('a', value);
      assert.equal(await echoOf('next'), 'next');
      assert.deepEqual([seen.data, client.statuses], [['next'], ['open']]);
      assert.deepEqual(
        client.errors.map((error) => [error.code, error.topic]),
        [[code, 'a']],
      );
    });
  }

  it('may be exactly as large as the limit', async () => {
    assert.equal((await echoOf('x'.repeat(MIB - 5))).length, MIB - 5);
  });

  it('may be as large as a raised limit, without its readers counting as slow', async () => {
    await open({ limits: { valueBytes: 24 * MIB } });
    assert.equal((await echoOf(new Uint8Array(23 * MIB))).length, 23 * MIB);
  });

  it('is taken as it was at the call', async () => {
    const value = { count: 1 };
    client.events.emit('a', value);
    value.count++;
    await client.flush();
    assert.deepEqual(seen.data, [{ count: 1 }]);
  });
});
