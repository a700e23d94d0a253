import assert from 'node:assert/strict';
import { Edit } from '../../dist/client/records/edit.js';
import { mergeFunctionOf } from '../../dist/client/records/merge.js';
import { freeze, isEqual, reuse } from '../../dist/protocol/immutable.js';
import { MessageReader } from '../../dist/protocol/message-reader.js';
import { MessageWriter } from '../../dist/protocol/message-writer.js';
import { applyPatch, decodeOperations } from '../../dist/protocol/operations.js';
import { stepsOf } from '../../dist/protocol/paths.js';
import { nextStamp } from '../../dist/protocol/records.js';
import { decodeValue, encodeValue } from '../../dist/protocol/values.js';
import { writeDiff } from '../../dist/server/features/records/value/diff.js';
import { readPage } from '../support/docs.js';
import { fc } from '../support/random.js';
import { modelPatch } from './model.js';

const check = (...property) => fc.assert(fc.property(...property), { numRuns: 1500 });

// Few keys and few scalars, so that values have much in common and paths often lead somewhere.
const key = fc.constantFrom('a', 'b', 'c', '0', '', 'length', 'valueOf', 'hasOwnProperty', 'ü.[0]');
const LONG = 'a string so long that leaving it alone is worth some operations, '.repeat(3);
const scalar = fc.constantFrom(null, true, 0, 1, -7, 1.5, 2 ** 40, 2n ** 63n, '', 'a', LONG, new Date(1), new Date(2));
const { value, object } = fc.letrec((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, scalar, tie('list'), tie('object')),
  list: fc.array(tie('value'), { maxLength: 5 }),
  object: fc.array(fc.tuple(key, tie('value')), { maxLength: 5 }).map(Object.fromEntries),
}));
const path = fc.array(fc.oneof(key, fc.nat(2)), { maxLength: 3 });
const operationOf = (op, fields) => fc.record({ op: fc.constant(op), path, ...fields }, { noNullPrototype: true });
const operation = fc.oneof(
  operationOf('set', { value }),
  operationOf('remove').filter((each) => each.path.length > 0),
  operationOf('increment', { by: fc.constantFrom(1, -2, 0.5) }),
  operationOf('insert', { item: value, index: fc.option(fc.integer({ min: -1, max: 6 }), { nil: undefined }) }),
  operationOf('pull', { item: scalar }),
  operationOf('test', { exists: fc.boolean() }),
  operationOf('test', { value: scalar }),
  operationOf('test', { contains: scalar }),
);

function attempt(action) {
  try {
    return { value: action() };
  } catch ({ code }) {
    return { code };
  }
}

/** `start` after those of the operations that can be done. */
const edited = (start, operations) =>
  operations.reduce((result, each) => attempt(() => modelPatch(result, [each])).value ?? result, start);
const edits = fc.array(operation, { maxLength: 8 });
const relatives = fc.tuple(value, edits).map(([start, operations]) => [start, edited(start, operations)]);
const pair = fc.oneof(relatives, fc.tuple(value, value));

describe('the patch engine', () => {
  it('agrees with the model, on results and refusals, and leaves its input alone', () => {
    check(fc.option(value, { nil: undefined }), edits, (start, candidates) => {
      // All but the last can be done, or long patches would nearly always be refused.
      const operations = candidates.reduce(
        (kept, each, at) =>
          at < candidates.length - 1 && attempt(() => modelPatch(start, [...kept, each])).code ? kept : [...kept, each],
        [],
      );
      const edit = Edit.patch(operations);
      const decoded = freeze(decodeOperations(MessageReader.ofFields(edit.bytes.subarray(edit.start, edit.end))));
      assert.deepEqual(
        attempt(() => applyPatch(freeze(structuredClone(start)), decoded)),
        attempt(() => modelPatch(start, operations)),
      );
    });
  });

  it('reads a path from text', () => {
    assert.deepEqual(['', 'a', 'a.b[0][12].c', '[1].0'].map(stepsOf), [[], ['a'], ['a', 'b', 0, 12, 'c'], [1, '0']]);
  });
});

describe('a diff', () => {
  function diff(before, after) {
    const writer = new MessageWriter().begin(0);
    if (writeDiff(writer, before, after)) return decodeOperations(new MessageReader(writer.end().take()).moveTo(0));
  }

  /** Says whether there was one. */
  function assertDiffLeadsTo(before, after) {
    const operations = diff(before, after);
    if (!operations) return false;
    assert.deepEqual(applyPatch(freeze(decodeValue(before)), operations), decodeValue(after));
    // Encoded values are equal only if their keys are in the same order too.
    assert.deepEqual(encode(applyPatch(decodeValue(before), operations)), encode(decodeValue(after)));
    return true;
  }
  const encode = (each) => Buffer.from(encodeValue(each));

  /** As another encoder might: with long headers, keys in another order, and keys that come twice, of which the last counts. */
  function encodeOddly(each, choices) {
    const isOdd = () => choices.next().value;
    const header = (short, long, count) => Buffer.from(isOdd() ? [long, 0, 0, 0, count] : [short + count]);
    const inner = (part) => encodeOddly(part, choices);
    if (typeof each === 'string' && isOdd()) {
      return Buffer.concat([Buffer.of(0xda, 0, Buffer.byteLength(each)), Buffer.from(each)]);
    }
    if (Array.isArray(each)) return Buffer.concat([header(0x90, 0xdd, each.length), ...each.map(inner)]);
    if (each?.__proto__ !== Object.prototype) return encode(each);
    const entries = isOdd() ? Object.entries(each).toReversed() : Object.entries(each);
    if (entries.length > 0 && isOdd()) entries.unshift([entries.at(-1)[0], isOdd() ? [LONG] : [LONG, 1]]);
    return Buffer.concat([header(0x80, 0xdf, entries.length), ...entries.flat().map(inner)]);
  }

  it('gives the new value when it is applied to the old', () => {
    let found = 0;
    check(pair, ([before, after]) => void (found += assertDiffLeadsTo(encode(before), encode(after))));
    assert.ok(found > 300, `Only ${found} pairs had a diff`);
  });

  it('does so too for the bytes of another encoder', () => {
    const choices = fc.array(fc.boolean(), { minLength: 60 });
    let found = 0;
    check(pair, choices, fc.option(choices, { freq: 2 }), ([before, after], first, second) => {
      found += assertDiffLeadsTo(encodeOddly(before, first.values()), encodeOddly(after, (second ?? first).values()));
    });
    assert.ok(found > 200, `Only ${found} pairs had a diff`);
  });

  describe('of a map with very many keys', () => {
    const entries = Array.from({ length: 30_000 }, (_, index) => [`key${index}`, 'some text']);
    const valueOf = (map) => encode({ rest: LONG, map: Object.fromEntries(map) });
    const pathsTo = (map) =>
      diff(valueOf(entries), valueOf(map)).map(({ type, path: steps }) => [type.op, ...steps].join(' '));

    it('has only the keys that were removed, changed or added', () => {
      const changed = [...entries.slice(1).with(20_000, ['key20001', 1]), ['last', 2]];
      assert.deepEqual(pathsTo(changed), ['remove map key0', 'set map key20001', 'set map last']);
    });

    it('sets the map whole instead of making over 10,000 operations', () => {
      assert.equal(pathsTo(entries.slice(10_000)).length, 10_000);
      assert.deepEqual(pathsTo(entries.slice(10_001)), ['set map']);
    });
  });

  it("gives the new value's order of keys", () => {
    const keys = fc.shuffledSubarray(['a', 'b', 'c', 'd', '0', '7', '07', '-1', '1.5', '4294967294', '4294967295']);
    const mapOf = (names) =>
      Buffer.concat([Buffer.of(0x81 + names.length), ...['', LONG, ...names.flatMap((name) => [name, 1])].map(encode)]);
    check(keys, keys, (before, after) => assertDiffLeadsTo(mapOf(before), mapOf(after)));
  });

  it('is one operation for an entry put into the middle of a map with integer keys', () => {
    const byId = Object.fromEntries(Array.from({ length: 500 }, (_, index) => [2 * index, { index }]));
    assert.equal(diff(encode({ ...byId, total: 1 }), encode({ ...byId, 251: 'new', total: 1 })).length, 1);
  });

  it('is one set for a changed scalar, wherever it is and however its size changes', () => {
    const record = (list) => encode({ padding: LONG, list, after: { list: 1 } });
    const list = Array(300).fill(5);
    for (const at of [0, 127, 128, 255, 256, 299]) {
      for (const next of [6, 1.5, 'text', null]) {
        const operations = diff(record(list), record(list.with(at, next)));
        assert.deepEqual(
          operations.map(({ type, path, operand }) => [type.op, path, operand]),
          [['set', ['list', at], next]],
        );
        assert.ok(assertDiffLeadsTo(record(list.with(at, next)), record(list.with(at, [next]))));
        assert.ok(assertDiffLeadsTo(record(list.with(at, [next])), record(list.with(at, next))));
      }
    }
  });

  it('gives the new value when only scalars have changed, whatever the encoder', () => {
    const withScalars = (each, next) => {
      if (Array.isArray(each)) return each.map((item) => withScalars(item, next));
      if (each?.__proto__ !== Object.prototype) return next.next().value ?? each;
      return Object.fromEntries(Object.entries(each).map(([name, item]) => [name, withScalars(item, next)]));
    };
    const changes = fc.array(fc.oneof(scalar, fc.constant(null)), { minLength: 10 });
    let found = 0;
    check(object, changes, fc.array(fc.boolean(), { minLength: 60 }), (start, scalars, choices) => {
      const values = [start, withScalars(start, scalars.values())];
      const [before, after] = values.map((inner) => encodeOddly({ inner, padding: LONG }, choices.values()));
      found += assertDiffLeadsTo(before, after);
      assertDiffLeadsTo(after, before);
    });
    assert.ok(found > 700, `Only ${found} pairs had a diff`);
  });

  it('does not set a key whose changed entry a later one overrides', () => {
    const twice = (first) =>
      Buffer.concat([Buffer.of(0x83), ...['a', { n: first }, 'b', LONG].map(encode), Buffer.of(0xd9, 1, 0x61, 7)]);
    assertDiffLeadsTo(twice(1), twice(2));
  });

  it('reaches a change at any depth', () => {
    for (const depth of [1, 4, 5, 15, 16, 40]) {
      const nested = (leaf) => encode(Array.from({ length: depth }).reduce((a) => ({ a, b: LONG }), leaf));
      assert.ok(assertDiffLeadsTo(nested(1), nested(2)), `at depth ${depth}`);
    }
  });

  it('is one operation for an item put into or taken out of a long list', () => {
    const list = Array.from({ length: 500 }, (_, id) => ({ id }));
    for (const at of [0, 250, 499]) {
      assert.equal(diff(encode(list), encode(list.toSpliced(at, 0, 'new'))).length, 1);
      assert.equal(diff(encode(list), encode(list.toSpliced(at, 1))).length, 1);
    }
  });
});

describe('reuse', () => {
  function assertShares(result, old) {
    if (isEqual(result, old)) return assert.equal(result, old);
    if (![Object.prototype, Array.prototype].includes(old?.__proto__) || old.__proto__ !== result?.__proto__) return;
    for (const name of Object.keys(result)) if (Object.hasOwn(old, name)) assertShares(result[name], old[name]);
  }

  it('gives the new value, made of every part of the old one that is equal', () => {
    check(pair, ([old, next]) => {
      const result = reuse(freeze(old), freeze(structuredClone(next)));
      assert.deepEqual(result, next);
      assertShares(result, old);
    });
  });
});

describe('the merges', () => {
  const [fields, localWins, remoteWins] = ['fields', 'localWins', 'remoteWins'].map(mergeFunctionOf);
  const conflict = fc
    .tuple(object, edits, edits)
    .map(([base, ours, theirs]) => freeze({ base, local: edited(base, ours), remote: edited(base, theirs) }));

  it('localWins and remoteWins take one side', () => {
    check(conflict, (sides) => localWins(sides) === sides.local && remoteWins(sides) === sides.remote);
  });

  it('fields takes the side that changed, or what both changed to', () => {
    check(conflict, ({ base, local }) => {
      assert.deepEqual(fields({ base, local, remote: base }), local);
      assert.deepEqual(fields({ base, local: base, remote: local }), local);
      assert.deepEqual(fields({ base, local, remote: local }), local);
    });
  });

  it('fields changes nothing when it merges the same write again', () => {
    check(conflict, (sides) => assert.deepEqual(fields({ ...sides, remote: fields(sides) }), fields(sides)));
  });

  it('fields keeps changes to different keys, whichever side made which', () => {
    check(relatives, relatives, ([a, newA], [b, newB]) => {
      const [base, one, other] = [{ in: { a, b, gone: 1 } }, { in: { a: newA, b } }, { in: { a, b: newB, gone: 1 } }];
      assert.deepEqual(fields({ base, local: one, remote: other }), { in: { a: newA, b: newB } });
      assert.deepEqual(fields({ base, local: other, remote: one }), { in: { a: newA, b: newB } });
    });
  });

  it('fields takes the local list where both sides changed one', () => {
    assert.deepEqual(fields({ base: { a: [1] }, local: { a: [1, 2] }, remote: { a: [0, 1] } }), { a: [1, 2] });
  });
});

describe('a stamp', () => {
  it('is what the protocol page gives for its examples', () => {
    const [first, second] = /write 2 takes stamp 0 to (\d+), and write 3 takes that to (\d+)/
      .exec(readPage('docs/protocol.md'))
      .slice(1)
      .map(Number);
    assert.deepEqual([nextStamp(0, 7, 2), nextStamp(first, 7, 3)], [first, second]);
  });
});

describe('a value in a page that has added to Object.prototype', () => {
  it('is compared and shared by its own keys alone', () => {
    Object.prototype.extra = () => {};
    try {
      const old = { a: { b: 1 } };
      assert.ok(isEqual(old, { a: { b: 1 } }));
      assert.equal(reuse(old, { a: { b: 1 } }), old);
      assert.deepEqual(Object.keys(reuse(old, { a: 2 })), ['a']);
    } finally {
      delete Object.prototype.extra;
    }
  });
});
