import assert from 'node:assert/strict';
import { runInNewContext } from 'node:vm';
import { Packr } from 'msgpackr';
import { decodeValue, encodeValue } from '../../dist/protocol/values.js';
import { TestProcess } from '../support/processes.js';
import { fc } from '../support/random.js';

const echoOf = (value) => decodeValue(new Uint8Array(encodeValue(value)));

const { value: anyValue } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom(null, undefined, true, false, -0, 'a\ud83d', '\udc00a'.repeat(40)),
    fc.oneof(fc.integer(), fc.integer({ min: -300, max: 70_000 }), fc.maxSafeInteger(), fc.double()),
    fc.bigInt({ min: -(2n ** 63n), max: 2n ** 64n - 1n }),
    fc.string({ unit: 'binary', maxLength: 100, size: 'max' }),
    fc.string({ maxLength: 300, size: 'max' }),
    fc.oneof(
      fc.date(),
      fc.integer({ min: -2, max: 2 ** 31 - 1 }).map((time) => new Date(time * 9000)),
    ),
    fc.uint8Array({ maxLength: 300, size: 'max' }),
    fc.array(tie('value'), { maxLength: 18 }),
    fc.dictionary(fc.string(), tie('value')),
  ),
}));

describe('the encoder of values', () => {
  const packr = new Packr({ useRecords: false, variableMapSize: true, encodeUndefinedAsNil: true, useToJSON: false });
  const assertSameBytes = (value) => assert.ok(packr.pack(value).equals(encodeValue(value)));

  it('writes the same bytes as msgpackr', () => {
    fc.assert(fc.property(anyValue, assertSameBytes), { numRuns: 500 });
  });

  it('does so at each size where a header grows', () => {
    for (const size of [15, 16, 31, 32, 63, 64, 127, 128, 255, 256, 32_767, 32_768, 65_535, 65_536]) {
      const list = Array.from({ length: size }, (_, index) => index);
      assertSameBytes([
        'x'.repeat(size),
        'é'.repeat(size),
        new Uint8Array(size),
        list,
        { ...list },
        size,
        -size,
        ~size,
      ]);
    }
  });

  it('leaves earlier results alone, also when toJSON encodes or a value fails', () => {
    const first = encodeValue('first');
    assert.throws(() => encodeValue(['x'.repeat(50_000), Symbol('no')]), { code: 'INVALID_VALUE' });
    assert.deepEqual(echoOf(['a', { toJSON: () => echoOf({ inner: 1 }) }, 'b']), ['a', { inner: 1 }, 'b']);
    assert.equal(decodeValue(first), 'first');
  });

  class Point {
    x = 1;
    get double() {
      return 2 * this.x;
    }
  }
  class Day extends Date {
    toJSON() {
      return 'Monday';
    }
  }
  class Secret {
    #content = 1;
    get content() {
      return this.#content;
    }
  }
  const withoutHash = {
    name: 'Ada',
    hash: 'secret',
    toJSON() {
      const { hash: _hash, ...rest } = this;
      return rest;
    },
  };

  for (const [what, sent, received] of [
    ["what a plain object's toJSON gives", [{ hash: 1, toJSON: () => ({ name: 'Ada' }) }], [{ name: 'Ada' }]],
    ['the result of a toJSON that copies itself', withoutHash, { name: 'Ada' }],
    ["what an array's toJSON gives", Object.assign([1], { toJSON: () => 'list' }), 'list'],
    ['what the toJSON of a subclass of Date gives', new Day(0), 'Monday'],
    ['keys named toJSON and constructor as data', { toJSON: 1, constructor: 2 }, { toJSON: 1, constructor: 2 }],
    ['the fields of an instance', [new Point(), new (class Empty {})()], [{ x: 1 }, {}]],
    [
      'objects without a prototype',
      [Object.create(null), Object.assign(Object.create(null), { a: 1 })],
      [{}, { a: 1 }],
    ],
    ['the entries of a subclass of Map', new (class extends Map {})([['a', 1]]), { a: 1 }],
    ['boxed values', [Object(1), Object('ab'), Object(false)], [1, 'ab', false]],
    ['the bytes of a SharedArrayBuffer', new SharedArrayBuffer(1), Uint8Array.of(0)],
    [
      'an error and a regular expression as lists',
      [new TypeError('no'), /a/g],
      [
        ['TypeError', 'no', null],
        ['a', 'g'],
      ],
    ],
    [
      'the content of objects from another realm',
      runInNewContext(
        `[{}, new Date(5), new Map([['a', 1]]), new Set([2]), Uint8Array.of(3).buffer, Uint16Array.of(4), new Error('no')]`,
      ),
      [{}, new Date(5), { a: 1 }, [2], Uint8Array.of(3), Uint8Array.of(4, 0), ['Error', 'no', null]],
    ],
  ]) {
    it(`sends ${what}`, () => assert.deepEqual(echoOf(sent), received));
  }

  for (const [value, message] of [
    [new Blob(['a']), /Blob/],
    [Object.assign(new File(['a'], 'a.txt'), { path: 'a.txt' }), /File/],
    [Promise.resolve(1), /Promise/],
    [new WeakMap(), /WeakMap/],
    [new URLSearchParams('a=1'), /URLSearchParams/],
    [new Map().values(), /Map Iterator/],
    [new Secret(), /Secret/],
    [2n ** 64n, /64 bits/],
  ]) {
    it(`refuses a value, and names ${message.source}`, () => {
      assert.throws(() => encodeValue({ nested: [value] }), { code: 'INVALID_VALUE', message });
    });
  }
});

describe('the decoder of values', () => {
  it("keeps a byte order mark without msgpackr's native part", async () => {
    const script = `
      import assert from 'node:assert/strict';
      import { decodeValue, encodeValue } from '${new URL('../../dist/protocol/values.js', import.meta.url).href}';
      const texts = [0, 40, 100, 300, 70_000].map((size) => '\\ufeff' + 'x'.repeat(size));
      const others = [1.5, new Date(1), Uint8Array.of(1), null, -1, 'short', Array(20).fill({})];
      for (const value of [...texts, [others, { [texts[2]]: texts, others }]]) {
        assert.deepEqual(decodeValue(new Uint8Array(encodeValue(value))), value);
      }`;
    const env = { MSGPACKR_NATIVE_ACCELERATION_DISABLED: 'true' };
    const { code, stderr } = await new TestProcess(process.execPath, ['--input-type=module', '-e', script], { env })
      .ended;
    assert.deepEqual({ code, stderr }, { code: 0, stderr: '' });
  });
});
