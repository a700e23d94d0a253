import assert from 'node:assert/strict';
import { MessageWriter } from '../../dist/protocol/message-writer.js';
import { encodeOperation } from '../../dist/protocol/operations.js';
import { encodeValue } from '../../dist/protocol/values.js';
import { NO_ENTRY } from '../../dist/server/features/records/pipeline/store.js';
import { matches } from '../../dist/protocol/names.js';
import { temporaryFolder } from '../support/folders.js';
import { fc } from '../support/random.js';
import { until } from '../support/wait.js';
import { commit, entry, lastWrite, lastWriteOf, namesOf, open, plain, scan, scanAll, writerId } from './stores.js';

const STORES = {
  'in memory': (options) => open({ data: false, ...options }),
  'on disk': (options) => open({ data: temporaryFolder(), ...options }),
  'split between disk and memory': (options) =>
    open({ data: temporaryFolder(), isPersistent: (name) => name.charCodeAt(name.length - 1) % 2 === 0, ...options }),
};

const inByteOrder = (a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b));
const filled = (names, value = 'v') => names.map((name) => [name, entry(value)]);

for (const [kind, openOne] of Object.entries(STORES)) {
  describe(`a record store ${kind}`, () => {
    it('has no entry for a name that was never written', async () => {
      assert.deepEqual((await openOne()).peek('a'), NO_ENTRY);
    });

    it('gives back every field of an entry', async () => {
      const store = await openOne();
      const big = Number.MAX_SAFE_INTEGER;
      const written = { writerId: writerId('ada'), id: big, version: big - 1, epoch: big - 2, refusedId: big - 3 };
      for (const size of [1, 300_000]) {
        const value = Buffer.from(Array.from({ length: size }, (_, index) => index));
        const full = { ...entry(value), version: big, stamp: big - 1, expiresAt: 2 ** 44 };
        for (const name of ['a', 'b']) {
          assert.deepEqual(await commit(store, [[name, full, { lastWrites: [written] }]]), [undefined]);
          assert.deepEqual(plain(store.peek(name)), plain(full));
          assert.deepEqual(lastWriteOf(store, name, 'ada'), written);
        }
      }
    });

    it('keeps entries apart while they grow and shrink', async () => {
      const store = await openOne();
      const latest = new Map();
      const size = fc.oneof(fc.integer({ min: 1, max: 100 }), fc.integer({ min: 3900, max: 4200 }));
      for (const [index, [key, bytes]] of fc.sample(fc.tuple(fc.nat(400), size), { numRuns: 1000 }).entries()) {
        const written = entry(Buffer.alloc(bytes, index));
        await commit(store, [[`r/${key}`, written]]);
        latest.set(`r/${key}`, written);
      }
      for (const [name, written] of latest) assert.deepEqual(plain(store.peek(name)), plain(written));
    });

    it('takes names of 1,024 bytes, for deleted records too', async () => {
      const store = await openOne();
      const [kept, deleted] = ['😀'.repeat(256), 'é'.repeat(512)];
      await commit(store, [
        [kept, entry('v')],
        [deleted, entry()],
      ]);
      assert.deepEqual(namesOf(await scanAll(store)), [kept]);
      assert.deepEqual(lastWriteOf(store, deleted, 'ada'), lastWrite('ada'));
    });

    it('changes nothing for a commit that only checks', async () => {
      const store = await openOne();
      const first = entry('v');
      await commit(store, [['a', first]]);
      assert.deepEqual(
        await commit(store, [
          ['a', undefined],
          ['b', undefined],
        ]),
        [undefined, undefined],
      );
      assert.deepEqual([plain(store.peek('a')), store.peek('b')], [plain(first), NO_ENTRY]);
    });

    it('never changes bytes that it gave out', async () => {
      const store = await openOne();
      await commit(store, filled(['a', 'b'], 'old'));
      const values = [store.peek('a').value.bytes, store.peek('b').value.bytes];
      await commit(store, filled(['a', 'b'], 'new'));
      await scanAll(store);
      assert.deepEqual(values.map(String), ['old', 'old']);
    });

    it('ends a page at its count of names, matching or not', async () => {
      const store = await openOne();
      await commit(store, filled(['a/1/x', 'a/2/x', 'a/3', 'a/4']));
      assert.deepEqual(await scan(store, { selector: 'a/*', names: 2 }), { records: [], cursor: 'a/2/x' });
    });

    it('ends a page with the record that takes it past its bytes, counting only wanted values', async () => {
      const store = await openOne();
      await commit(store, filled(['a', 'b', 'c'], 'x'.repeat(100)));
      assert.deepEqual(namesOf((await scan(store, { bytes: 150 })).records), ['a', 'b']);
      assert.deepEqual(namesOf((await scan(store, { bytes: 150, withValues: false })).records), ['a', 'b', 'c']);
    });

    it('looks only at names that start as the selector does', async () => {
      const store = await openOne();
      await commit(store, filled(['a/1', 'a/2', 'b', 'b/1', 'c/1', 'c/2']));
      const { records, cursor } = await scan(store, { selector: 'b/*', names: 2 });
      assert.deepEqual([namesOf(records), cursor], [['b/1'], undefined]);
    });

    it('scans as a sorted map would, whatever was written and deleted', async () => {
      const segment = fc.constantFrom(' ', 'a', 'a!', 'b', 'é', '\ufb01', '😀');
      const path = (part) => fc.array(part, { minLength: 1, maxLength: 3 }).map((parts) => parts.join('/'));
      const selectors = fc.tuple(path(fc.oneof(segment, fc.constant('*'))), fc.constantFrom('', '/**'));
      const write = fc.tuple(path(segment), fc.option(fc.string({ minLength: 1 }), { nil: undefined, freq: 3 }));
      const groups = fc.uniqueArray(write, { selector: ([name]) => name });
      const store = await openOne({ repeatMs: 0 });
      const model = new Map();

      const property = fc.asyncProperty(
        groups,
        selectors,
        fc.integer({ min: 1, max: 9 }),
        async (group, parts, names) => {
          await commit(
            store,
            group.map(([name, value]) => [name, entry(value)]),
          );
          for (const [name, value] of group) model.set(name, value);
          for (const selector of [parts.join(''), '**']) {
            const expected = [...model].filter(([name, value]) => value && matches(selector, name));
            assert.deepEqual(
              (await scanAll(store, { selector, names })).map(({ name, value }) => [name, String(value)]),
              expected.toSorted(([a], [b]) => inByteOrder(a, b)),
            );
          }
        },
      );
      await fc.assert(property, { numRuns: 150, endOnFailure: true });
    });

    it("has each writer's last write, whoever has written or deleted the record since", async () => {
      const store = await openOne();
      const model = new Map();
      const writers = ['ada', 'bo', 'cy'];
      const step = fc.tuple(
        fc.constantFrom('a', 'b'),
        fc.constantFrom('small', 'large', 'delete', 'refuse'),
        fc.shuffledSubarray(writers),
      );
      for (const [id, [name, action, some]] of fc.sample(step, { numRuns: 400 }).entries()) {
        const next = { small: entry('v'), large: entry('v'.repeat(5000)), delete: entry() }[action];
        const expected = plain(next ?? store.peek(name));
        await commit(store, [[name, next, { lastWrites: some.map((writer) => lastWrite(writer, id)) }]]);
        for (const writer of some) model.set(name + writer, lastWrite(writer, id));
        for (const writer of writers) assert.deepEqual(lastWriteOf(store, name, writer), model.get(name + writer));
        assert.deepEqual(plain(store.peek(name)), expected);
      }
    });

    it('forgets last writes, but not before repeatMs, and never claims to have what it has forgotten', async () => {
      const store = await openOne({ repeatMs: 200 });
      const names = Array.from({ length: 1500 }, (_, index) => `n/${index}`);
      const started = performance.now();
      await commit(
        store,
        names.map((name) => [name, entry()]),
      );
      const stored = performance.now();
      await until(() => names.some((name) => !lastWriteOf(store, name, 'ada')));
      assert.ok(performance.now() - started > 200);
      const forgotten = names.find((name) => !lastWriteOf(store, name, 'ada'));
      assert.ok(store.rememberedMs(forgotten) >= 200);
      assert.ok(store.rememberedMs(forgotten) <= performance.now() - stored);
      await until(() => names.every((name) => !lastWriteOf(store, name, 'ada')));
    });

    it('has the patched value of a large record, before and after its patches are folded in', async () => {
      const store = await openOne();
      for (const name of ['a', 'b']) {
        const items = [];
        await commit(store, [[name, entry(encodeValue({ padding: 'x'.repeat(5000), items }))]]);
        for (let item = 0; item < 50; item++) {
          const writer = new MessageWriter();
          encodeOperation(writer, { op: 'insert', path: 'items', item });
          const patches = [writer.takeFields()];
          const next = { ...entry('v', { version: item + 2 }), value: store.peek(name).value.patched(patches[0]) };
          await commit(store, [[name, next, { patches }]]);
          items.push(item);
          assert.deepEqual(store.peek(name).value.decoded.items, items);
          const { records } = await scan(store, { selector: name, withValues: false });
          assert.deepEqual(records, [
            { name, version: next.version, stamp: next.stamp, value: undefined, expiresAt: 0 },
          ]);
        }
      }
    });
  });
}
