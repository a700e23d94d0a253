import assert from 'node:assert/strict';
import { isContainer } from '../../dist/protocol/immutable.js';
import { MessageReader } from '../../dist/protocol/message-reader.js';
import { skipValue } from '../../dist/protocol/msgpack.js';
import { applyPatch, decodeOperations } from '../../dist/protocol/operations.js';
import { decodeValue } from '../../dist/protocol/values.js';
import { CheckedPatch } from '../../dist/server/features/records/value/checked-patch.js';
import { RecordValue } from '../../dist/server/features/records/value/record-value.js';
import { applyJsonPatch, JSON_PATCH } from '../../dist/server/http/api/json-patch.js';
import { countAt, headerBytes, MAP, SCALAR, shapeOf } from '../../dist/server/support/encoded.js';
import { atOnce } from '../../dist/server/support/slices.js';
import { fc } from '../support/random.js';
import { encode, FOREIGN, listOf, mapOf, patchOf } from './encodings.js';
import { range } from './support.js';

const LIMITS = { valueBytes: 2 ** 20, depth: 64, operations: 10_000 };
const KEYS = ['a', 'b', '', '0', '1', '7', '07', '4294967294', '4294967295', 'length', 'toJSON', 'ü', 'k'.repeat(2100)];
const SCALARS = [null, true, 0, 1, -7, 1.5, NaN, 1e308, 2n ** 63n, '', 'a', new Date(1), Uint8Array.of(1)];

const apply = (value, body, limits = LIMITS) => CheckedPatch.decode(body, limits).applyTo(value);
const operationsOf = (body) => decodeOperations(MessageReader.ofFields(body));
const assertBytes = (actual, expected) => assert.ok(Buffer.compare(actual, expected) === 0, 'The bytes differ');

function attempt(action) {
  try {
    return { value: action() };
  } catch (error) {
    if (!error.code) throw error;
    return { error: `${error.code}: ${error.message}` };
  }
}

/** Makes encoded values on both sides of the size at which they are split, and operations that mostly fit them. */
class Generator {
  #state;
  #isForeign;

  constructor(seed, isForeign) {
    this.#state = seed;
    this.#isForeign = isForeign;
  }

  below(limit) {
    this.#state = (Math.imul(this.#state, 1664525) + 1013904223) >>> 0;
    return Math.floor((this.#state / 2 ** 32) * limit);
  }

  pick(choices) {
    return choices[this.below(choices.length)];
  }

  #isOdd() {
    return this.#isForeign && this.below(4) === 0;
  }

  #key() {
    return this.pick([this.pick(KEYS), `${this.below(300)}`, `key${this.below(300)}`]);
  }

  value(depth) {
    const kind = this.below(depth > 0 ? 5 : 2);
    if (kind < 2) {
      if (this.below(12) === 0) return encode('x'.repeat(this.pick([40, 300, 300, 1000, 2040, 2050, 9000])));
      return this.#isOdd() ? this.pick(FOREIGN)[1] : encode(this.pick(SCALARS));
    }
    const count = this.pick([0, 1, 2, 3, 3, 5, 15, 16, depth > 1 ? 90 : 4]);
    const items = range(count).map(() => this.value(count > 5 ? this.below(8) === 0 && depth - 1 : depth - 1));
    if (kind === 2) return listOf(items, this.#isOdd());
    const entries = items.map((item) => [this.#key(), item]);
    if (!this.#isForeign) return mapOf(Object.entries(Object.fromEntries(entries)));
    const wide = (key) => Buffer.concat([Buffer.of(0xdb, 0, 0, 0, Buffer.byteLength(key)), Buffer.from(key)]);
    const odd = entries.map(([key, item]) => [key.length < 99 && this.#isOdd() ? wide(key) : key, item]);
    return mapOf(odd, this.#isOdd());
  }

  operation(root) {
    const path = [];
    let part = root;
    while (this.below(isContainer(part) ? (path.length === 0 ? 20 : 4) : 1.2) > 0) {
      const keys = isContainer(part) ? Object.keys(part) : [];
      const fresh = Array.isArray(part) ? `${part.length + this.below(1.3)}` : this.pick([this.#key(), '0']);
      const key = keys.length > 0 && this.below(4) > 0 ? this.pick(keys) : fresh;
      path.push(/^(0|[1-9]\d{0,2})$/.test(key) && this.below(2) ? Number(key) : key);
      part = isContainer(part) && Object.hasOwn(part, key) ? part[key] : undefined;
    }
    const item = () => (Array.isArray(part) && part.length > 0 && this.below(4) ? this.pick(part) : this.value(1));
    const length = Array.isArray(part) ? part.length : 0;
    const set = () => ['set', path, this.value(2)];
    const insert = () => ['insert', path, this.value(1), this.pick([null, -1, this.below(length + 2)])];
    const remove = () => (path.length > 0 ? ['remove', path] : insert());
    const onList = [
      insert,
      insert,
      () => ['pull', path, encodeItem(item())],
      () => ['contains', path, encodeItem(item())],
    ];
    const others = [
      () => ['increment', path, this.pick([1, -2, 0.5, 1e308])],
      () => ['exists', path, (part !== undefined) === this.below(8) > 0],
      () => ['equals', path, encodeItem(part ?? null)],
    ];
    return this.pick(
      Array.isArray(part) && this.below(4) ? onList : [set, set, remove, this.pick(onList), ...others],
    )();
  }
}

/** Decoded bytes are a `Buffer`, which `encode` would take as encoded. */
const encodeItem = (item) => (Buffer.isBuffer(item) && item.length === 1 && item[0] === 1 ? Uint8Array.of(1) : item);

/** Runs chains of patches, some on old versions, and gives each step to `check`. */
function forEachPatch(isForeign, check) {
  const property = fc.property(fc.noShrink(fc.noBias(fc.nat())), (seed) => {
    const random = new Generator(seed, isForeign);
    const versions = [random.below(20) ? new RecordValue(random.value(3)) : undefined];
    for (let step = 0; step < 25; step++) {
      const before = random.below(5) ? versions.at(-1) : random.pick(versions);
      const decoded = before && decodeValue(before.bytes);
      const body = patchOf(...range(1 + random.below(2.5)).map(() => random.operation(decoded)));
      if (random.below(2)) void before?.decoded;
      const outcome = attempt(() => apply(before, body, { ...LIMITS, valueBytes: 2 ** 24 }));
      check({ before, decoded, body, after: outcome.value, error: outcome.error });
      if (outcome.value) versions.push(outcome.value);
    }
  });
  fc.assert(property, { numRuns: 40 });
}

/** The value with each scalar as its encoded bytes. */
function withEncodedScalars(bytes, start = 0) {
  const shape = shapeOf(bytes[start]);
  if (shape === SCALAR) return Buffer.from(bytes.subarray(start, skipValue(bytes, start)));
  let at = start + headerBytes(bytes[start]);
  const next = () => [at, (at = skipValue(bytes, at))];
  const item = () => withEncodedScalars(bytes, next()[0]);
  const indexes = range(countAt(bytes, start));
  return shape === MAP
    ? Object.fromEntries(indexes.map(() => [decodeValue(bytes, ...next()), item()]))
    : indexes.map(item);
}

describe('a patch on MessagePack', () => {
  it("gives the results and errors of the client's engine", () => {
    let large = 0;
    forEachPatch(true, ({ decoded, body, after, error }) => {
      const expected = attempt(() => applyPatch(decoded, operationsOf(body)));
      assert.equal(error, expected.error);
      if (!after) return assert.equal(expected.value, undefined);
      assert.equal(after.size, after.bytes.length);
      // Encoding compares the order of keys too.
      for (const value of [decodeValue(after.bytes), after.decoded])
        assertBytes(encode([value]), encode([expected.value]));
      if (after.size > 4096) large++;
    });
    assert.ok(large > 100, `Only ${large} results were large`);
  });

  it('gives the same bytes when it is replayed on flat bytes', () => {
    forEachPatch(true, ({ before, body, after }) => {
      if (!before || !after) return;
      const { relayed } = CheckedPatch.decode(body, LIMITS);
      assertBytes(new RecordValue(Buffer.from(before.bytes)).patched(relayed).bytes, after.bytes);
    });
  });

  it('gives the bytes that JavaScript would encode, if JavaScript wrote everything', () => {
    forEachPatch(false, ({ decoded, body, after }) => {
      if (after) assertBytes(after.bytes, encode([applyPatch(decoded, operationsOf(body))]).subarray(1));
    });
  });

  it('keeps the bytes of every scalar that it stores or leaves alone', () => {
    forEachPatch(true, ({ before, body, after }) => {
      const operations = operationsOf(body);
      if (!after || operations.some(({ type }) => !['set', 'remove', 'insert'].includes(type.op))) return;
      const fields = MessageReader.ofFields(body);
      for (const operation of operations) {
        operation.operand = withEncodedScalars(body, [fields.skip(), fields.skip(), fields.skip()][2]);
        if (operation.type.hasIndex) fields.skip();
      }
      assert.deepEqual(
        withEncodedScalars(after.bytes),
        applyPatch(before && withEncodedScalars(before.bytes), operations),
      );
    });
  });

  for (const copies of [1, 500]) {
    it(`keeps the bytes of the ${8 * copies} items that survive a pull`, () => {
      const kept = range(copies).flatMap(() => FOREIGN.map(([, bytes]) => bytes));
      const before = new RecordValue(listOf(kept.flatMap((item) => [item, 'gone'])));
      assertBytes(apply(before, patchOf(['pull', [], 'gone'])).bytes, listOf(kept));
    });

    it(`sets the last of ${2 * copies} equal keys, and removes them all`, () => {
      const entries = range(2 * copies).flatMap((n) => [['a', n], [`other${n}`, n]]); // prettier-ignore
      const before = new RecordValue(mapOf(entries));
      assertBytes(apply(before, patchOf(['set', ['a'], 'x'])).bytes, mapOf(entries.with(-2, ['a', 'x'])));
      assertBytes(apply(before, patchOf(['remove', ['a']])).bytes, mapOf(entries.filter(([key]) => key !== 'a')));
    });
  }

  it('keeps a long header until its count changes', () => {
    for (const padding of ['', 'x'.repeat(5000)]) {
      const before = new RecordValue(listOf([padding, 1], true));
      assertBytes(apply(before, patchOf(['set', [1], 2])).bytes, listOf([padding, 2], true));
      assertBytes(apply(before, patchOf(['remove', [1]], ['insert', [], 2])).bytes, listOf([padding, 2]));
    }
  });

  it('grows a map and a list entry by entry, and shrinks them again, while old versions stay as they were', () => {
    const random = new Generator(1, false);
    const keys = range(1500).map((n) => (n % 2 ? `${random.below(2 ** 30)}` : `key${n}`));
    const patches = [
      ...keys.map((key, n) => patchOf(['set', ['map', key], n], ['insert', ['list'], key, random.below(n)])),
      ...keys.map((key, n) => patchOf(['remove', ['map', key]], ['remove', ['list', random.below(1500 - n)]])),
    ];
    const versions = [new RecordValue(encode({}))];
    for (const body of patches) versions.push(apply(versions.at(-1), body));
    let expected = {};
    for (let at = 0; at < patches.length; at += 250) {
      expected = applyPatch(expected, patches.slice(at, at + 250).flatMap(operationsOf));
      assertBytes(versions[at + 250].bytes, encode(expected));
    }
  });

  it('widens the header of a list at 65,536 items', () => {
    const list = Array(65_535).fill(0);
    const after = apply(new RecordValue(encode(list)), patchOf(['insert', [], 1]));
    assertBytes(after.bytes, encode([...list, 1]));
    assertBytes(apply(after, patchOf(['remove', [65_535]])).bytes, encode(list));
  });
});

describe('a patched value', () => {
  const large = () => ({ rows: range(2000).map((id) => ({ id })), text: 'x'.repeat(5000), n: 0 });

  it('uses neither the memory of its patch nor that of the first value', () => {
    for (const operand of [1.5, 'y'.repeat(9000), range(5000)]) {
      const [bytes, body] = [encode(large()), patchOf(['set', ['n'], operand])];
      const after = apply(new RecordValue(bytes), body);
      bytes.fill(0);
      body.fill(0);
      assert.deepEqual(after.decoded, { ...large(), n: operand });
    }
  });

  it('reports memory that follows its size, and that does not change', () => {
    const after = apply(new RecordValue(encode(large())), patchOf(['set', ['n'], 1]));
    const { memoryBytes } = after;
    assert.ok(memoryBytes > 2 * after.bytes.length && memoryBytes < 3 * after.size);
    assert.equal(after.memoryBytes, memoryBytes);
    assert.ok(apply(after, patchOf(['remove', ['rows']], ['remove', ['text']])).memoryBytes < 300);
  });

  it('shares decoded parts with the value before it, and is frozen', () => {
    const before = new RecordValue(encode(large()));
    const { rows } = before.decoded;
    const { decoded } = apply(before, patchOf(['set', ['n'], { list: [] }]));
    assert.equal(decoded.rows, rows);
    assert.ok(Object.isFrozen(decoded) && Object.isFrozen(decoded.n.list));
  });
});

describe('the limits of a patch', () => {
  const repeat = (count, ...operations) => patchOf(...range(count).flatMap(() => operations));
  const nested = (depth) => range(depth).reduce((inner) => [inner], 1);

  it('count the depth of what an overridden key hides', () => {
    const set = (operand) => attempt(() => apply(undefined, patchOf(['set', ['a'], operand]))).error;
    assert.equal(set(nested(63)), undefined);
    assert.match(set(nested(64)), /limits.depth/);
    assert.match(set(mapOf([['a', nested(63)], ['a', 1]])), /limits.depth/); // prettier-ignore
  });

  it('allow many searches of a list whose large item changes between them', () => {
    const before = new RecordValue(encode([{ n: 0, text: 'x'.repeat(900_000) }, 'tag']));
    const body = repeat(500, ['increment', [0, 'n'], 1], ['exists', [0], true], ['pull', [], { n: 1 }]);
    assert.equal(apply(before, body).decoded[0].n, 500);
  });

  for (const [kind, itemWith] of Object.entries({
    lists: (last) => [...Array(90).fill(0), last],
    bytes: (last) => Uint8Array.of(...Array(90).fill(0), last),
    objects: (last) => Object.fromEntries(range(25).map((key) => [key, key === 24 ? last : 0])),
  })) {
    it(`refuse many searches among ${kind} that differ only at their ends`, () => {
      const before = new RecordValue(encode([...Array(9000).fill(itemWith(0)), itemWith(1)]));
      assert.equal(apply(before, repeat(3, ['pull', [], itemWith(1)])).decoded.length, 9000);
      assert.match(attempt(() => apply(before, repeat(200, ['pull', [], itemWith(1)]))).error, /^LIMIT_EXCEEDED/);
    });
  }

  it('allow many searches among objects that differ in their first field', () => {
    const row = (id) => ({ id, ...Object.fromEntries(range(20).map((key) => [`k${key}`, 0])) });
    const body = patchOf(...range(300).map((id) => ['pull', [], row(id)]));
    assert.equal(apply(new RecordValue(encode(range(5000).map(row))), body).decoded.length, 4700);
  });

  it('allow a search for a large object among many empty ones', () => {
    const large = Object.fromEntries(range(20_000).map((key) => [`k${key}`, 0]));
    const before = new RecordValue(encode([...range(50_000).map(() => ({})), large]));
    assert.equal(apply(before, patchOf(['pull', [], large])).decoded.length, 50_000);
  });

  it('refuse many comparisons of a large value that repeated keys make equal to a small one', () => {
    const before = new RecordValue(mapOf([['a', 'x'.repeat(900_000)], ['a', 1]])); // prettier-ignore
    assert.equal(apply(before, repeat(16, ['equals', [], { a: 1 }])).size, before.size);
    assert.match(attempt(() => apply(before, repeat(100, ['equals', [], { a: 1 }]))).error, /^LIMIT_EXCEEDED/);
  });
});

describe('a JSON Patch on MessagePack', () => {
  const parse = (steps) => steps.map((step, index) => JSON_PATCH.parseItem(step, index, LIMITS));
  const patch = (bytes, steps) => atOnce(applyJsonPatch(bytes, parse(steps), LIMITS));

  for (const copies of [1, 500]) {
    it(`moves and copies ${8 * copies} items with their bytes`, () => {
      const list = listOf(range(copies).flatMap(() => FOREIGN.map(([, bytes]) => bytes)));
      const after = patch(mapOf(Object.entries({ from: list, to: { in: [] } })), [
        { op: 'move', from: '/from', path: '/to/in/-' },
        { op: 'copy', from: '/to/in/0', path: '/copy' },
      ]);
      assertBytes(after, mapOf(Object.entries({ to: mapOf([['in', listOf([list])]]), copy: list })));
    });
  }

  it('refuses moves that nest a value thousands deep', () => {
    const value = range(50).reduce((inner) => [inner], []);
    const steps = range(300).flatMap(() => [
      { op: 'add', path: '/b', value },
      { op: 'move', from: '/a', path: `/b${'/0'.repeat(51)}` },
      { op: 'move', from: '/b', path: '/a' },
    ]);
    assert.throws(() => patch(encode({ a: 1 }), steps), { code: 'LIMIT_EXCEEDED' });
  });
});
