import assert from 'node:assert/strict';
import { MillraceError } from 'millrace';
import { encodePart, encodeTransact, MessageType } from '../../dist/protocol/codec.generated.js';
import { MessageReader } from '../../dist/protocol/message-reader.js';
import { MessageWriter } from '../../dist/protocol/message-writer.js';
import { applyPatch, decodeOperations } from '../../dist/protocol/operations.js';
import { Condition, nextStamp } from '../../dist/protocol/records.js';
import { appendPart } from '../../dist/protocol/transactions.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { decodeTransaction } from '../../dist/server/features/records/transactions/decode.js';
import { until } from '../support/wait.js';
import { actorOf, decode, encode } from './contract.js';
import { subscribe } from './events-contract.js';

const ALLOW_ALL = { check() {}, checkWrite() {} };
const CONFIG = parseConfig({ data: false });
const put = (value) => ({ type: MessageType.Put, body: encode(value) });
const INCREMENT = { type: MessageType.Patch, body: new Uint8Array(Buffer.concat([2, ['n'], 1].map(encode))) };
const DELETE = { type: MessageType.Delete, body: new Uint8Array() };

/** The names in transactions, which Redis Cluster must keep in one partition. */
const TOGETHER = ['doc', 'other', 'text', 'absent', 'made/*'];

const stateOf = ({ version, stamp, value }) => ({ version, stamp, value: value && decode(value) });

/** A node's side of one adapter. All that it is told goes into `stream`, in order. */
class Station {
  stream = [];
  /** For each call of `deliverTogether`, the names of its changes. */
  groups = [];

  constructor({ records }) {
    this.records = records;
    records.deliverTo({
      deliver: (name, { bytes, start, end }) => {
        for (const reader = new MessageReader(new Uint8Array(bytes.subarray(start, end))); reader.next();) {
          assert.equal(reader.string(), name);
          const [version, stamp, base] = [reader.uint(), reader.uint(), reader.uint()];
          const operations = reader.type === MessageType.Patched && decodeOperations(reader);
          const whole = reader.hasMore ? reader.value() : undefined;
          const applyTo = (value) => (operations ? applyPatch(value, operations) : whole);
          this.stream.push({ kind: 'change', name, version, stamp, base, applyTo });
        }
      },
      deliverTogether: (deliver) => {
        const start = this.stream.length;
        deliver();
        this.groups.push(this.stream.slice(start).flatMap(({ kind, name }) => (kind === 'change' ? name : [])));
      },
    });
  }

  changes(name) {
    return this.stream.filter((entry) => entry.kind === 'change' && entry.name === name);
  }

  /** Resolves with the answer: a version, the code of a refusal, 'skipped', or the state that it conflicts with. */
  write(seed, id, edit, { name = 'doc', access = ALLOW_ALL, ...header } = {}) {
    return this.#ask('answer', (done) => {
      const writer = {
        ...this.#writer(seed, access),
        onApplied: (_write, version) => done(version),
        onConflict: (_write, state) => done(stateOf(state)),
        onSkipped: () => done('skipped'),
        onRefused: (_write, error) => done(error.code),
      };
      this.records.write({
        writer,
        id,
        name,
        previous: 0,
        epoch: 1,
        age: 0,
        condition: 0,
        expected: 0,
        ...edit,
        ...header,
      });
    });
  }

  /**
   * Increments the records `names`, if those in `reads` are at their stamps. Resolves with the new versions, the code of
   * a refusal, or the states that have changed.
   */
  transact(seed, id, names, { reads = {}, epoch = 1, age = 0 } = {}) {
    const to = encodeTransact(new MessageWriter(), id, epoch, age, false);
    for (const [name, stamp] of Object.entries(reads)) encodePart(to, 'read', name, Condition.Stamp, stamp, 0, 0);
    for (const name of names) appendPart(to, 'patch', name, INCREMENT.body);
    const message = new MessageReader(to.end().take());
    message.next();
    return this.#ask('answer', (done) =>
      this.records.transact(decodeTransaction(this.#writer(seed, ALLOW_ALL), message, CONFIG), {
        onCommitted: done,
        onOutdated: (changed) => done(Object.fromEntries(changed.map((state) => [state.name, stateOf(state)]))),
        onRefused: (error) => done(error.code),
        onEventsDue() {},
      }),
    );
  }

  read(name = 'doc') {
    return this.#ask('state', (done) => this.records.read(name, (state) => done(stateOf(state)), this));
  }

  scan(selector, options) {
    const scan = { selector, after: undefined, withValues: true, names: 1000, bytes: 2 ** 20, ...options };
    return this.#ask('page', (done) => this.records.scan(scan, done));
  }

  #writer(seed, access) {
    return { ...actorOf(`user${seed}`), access, seed, connection: this, writerId: `writer${seed}`.padEnd(16, 'A') };
  }

  #ask(kind, start) {
    let hasReturned = false;
    const promise = new Promise((resolve, reject) => {
      start((result) => {
        this.stream.push({ kind, result });
        if (hasReturned) resolve(result);
        else reject(new Error('The callback came before its method had returned'));
      });
    });
    hasReturned = true;
    return promise;
  }
}

/** `asksAccess` is false for an adapter that leaves the write rules to another node. */
export function recordsContract(open, { asksAccess = true } = {}) {
  describe('records', () => {
    let here;
    let there;

    beforeEach(async () => {
      const [first, second] = await open({ topics: [{ match: TOGETHER, partition: 'together' }] });
      here = new Station(first);
      there = second === first ? here : new Station(second);
      for (const { records } of new Set([here, there])) await subscribe(records, 'doc');
    });

    it('are absent until written, and have the stamps that their writers can work out', async () => {
      const absent = { version: 0, stamp: 0, value: undefined };
      assert.deepEqual(await there.read(), absent);
      assert.deepEqual([await here.write(7, 1, put({ n: 1 })), await there.write(8, 5, INCREMENT)], [1, 2]);
      assert.deepEqual(await there.read(), { version: 2, stamp: nextStamp(nextStamp(0, 7, 1), 8, 5), value: { n: 2 } });
      assert.equal(await here.write(7, 2, DELETE), 0);
      assert.deepEqual(await here.read(), absent);
      assert.equal(await there.write(8, 6, INCREMENT), 1);
    });

    it('get one order of versions from writers on all nodes, and every listener gets that chain of changes', async () => {
      const writes = Array.from({ length: 200 }, (_, at) => [here, there][at % 2].write(at + 1, 1, INCREMENT));
      assert.equal(new Set(await Promise.all(writes)).size, 200);
      for (const station of [here, there]) {
        await until(() => station.changes('doc').length === 200);
        let copy = { version: 0, stamp: 0 };
        for (const { version, stamp, base, applyTo } of station.changes('doc')) {
          assert.deepEqual([base, version], [copy.stamp, copy.version + 1]);
          copy = { version, stamp, value: applyTo(copy.value) };
        }
        assert.deepEqual([copy.value, await station.read()], [{ n: 200 }, copy]);
      }
    });

    it('make one ordered stream of answers, changes and results', async () => {
      await there.write(8, 1, INCREMENT);
      await until(() => here.changes('doc').length === 1);
      here.stream.length = 0;
      const pending = [];
      for (let id = 1; id <= 100; id++) {
        const written = here.write(7, id, INCREMENT, { previous: id - 1 });
        pending.push(Promise.all([written, here.read()]).then(([made, read]) => assert.ok(read.version >= made)));
        pending.push(here.scan('doc'));
        if (there !== here) pending.push(there.write(8, id + 1, INCREMENT, { previous: id }));
        if (id % 7 === 0) await (id % 2 ? written : new Promise(setImmediate));
      }
      await Promise.all(pending);

      let [delivered, answered] = [1, 0];
      for (const { kind, result, version } of here.stream) {
        if (kind === 'change') {
          assert.equal(version, ++delivered);
        } else if (kind === 'answer') {
          assert.ok(result > Math.max(delivered, answered), 'An answer comes in order, and before its change');
          answered = result;
        } else {
          const read = kind === 'page' ? result.records[0].version : result.version;
          assert.equal(read, delivered, `A ${kind} holds just the changes before it`);
          assert.ok(read >= answered, `A ${kind} holds the writes answered before it`);
        }
      }
    });

    it('apply a write once, wherever and however often it is sent', async () => {
      const repeat = { epoch: 2, age: 5 };
      await Promise.all([here.write(7, 1, INCREMENT), there.write(7, 1, INCREMENT, repeat)]);
      assert.equal(await there.write(7, 1, INCREMENT, repeat), 1);
      await here.write(7, 1, INCREMENT);
      assert.deepEqual((await there.read()).value, { n: 1 });
    });

    it('remember a write beyond the deletion of its record', async () => {
      await here.write(7, 1, INCREMENT);
      await there.write(8, 1, DELETE);
      assert.equal(await there.write(7, 1, INCREMENT, { epoch: 2, age: 5 }), 1);
      assert.equal((await there.read()).version, 0);
    });

    it('cannot tell of a repeat from too long ago', async () => {
      assert.equal(await here.write(7, 1, INCREMENT, { epoch: 2, age: 86_400_000 }), 'OUTCOME_UNKNOWN');
    });

    it('answer a stale stamp with the state, and skip what follows until that write is made again', async () => {
      await there.write(8, 1, put({ n: 5 }));
      const attempt = (expected) =>
        Promise.all([
          here.write(7, 1, put({ n: 10 }), { condition: Condition.Stamp, expected }),
          here.write(7, 2, INCREMENT, { previous: 1 }),
        ]);
      const state = await there.read();
      assert.deepEqual(await attempt(0), [state, 'skipped']);
      assert.deepEqual(await attempt(state.stamp), [2, 3]);
    });

    it('let one of two writers have a version, and tell nobody of a refused write', async () => {
      const create = (station, at) => station.write(7 + at, 1, put('text'), { condition: Condition.Version });
      assert.deepEqual(new Set(await Promise.all([here, there].map(create))), new Set([1, 'CONFLICT']));
      assert.deepEqual([await here.write(9, 1, INCREMENT), await here.write(9, 2, DELETE)], ['INVALID_VALUE', 0]);
      await until(() => there.changes('doc').at(-1)?.version === 0);
      assert.equal(there.changes('doc').length, 2);
    });

    it('keep a repeat refused when its original comes late', async () => {
      const atOne = { condition: Condition.Version, expected: 1 };
      assert.equal(await there.write(7, 1, INCREMENT, { ...atOne, epoch: 2, age: 5 }), 'CONFLICT');
      await here.write(8, 1, INCREMENT);
      assert.equal(await here.write(7, 1, INCREMENT, atOne), 'skipped');
    });

    it("keep an edge's repeat refused when its original, which has the same epoch, comes late", async () => {
      const atOne = { condition: Condition.Version, expected: 1 };
      assert.equal(await there.write(7, 1, INCREMENT, { ...atOne, age: 5 }), 'CONFLICT');
      await here.write(8, 1, INCREMENT);
      await here.read();
      assert.equal(await here.write(7, 1, INCREMENT, atOne), 'UNAVAILABLE');
      assert.equal(await here.write(7, 1, INCREMENT, { ...atOne, epoch: 2, age: 9 }), 2);
    });

    it('keep a repeat refused when its writer was the last to write a large record', async () => {
      const atTwo = { condition: Condition.Version, expected: 2 };
      await here.write(7, 1, put({ n: 0, padding: 'x'.repeat(9000) }));
      assert.equal(await there.write(7, 2, INCREMENT, { ...atTwo, age: 5 }), 'CONFLICT');
      assert.equal(await here.write(8, 1, INCREMENT), 2);
      assert.equal(await here.write(7, 2, INCREMENT, atTwo), 'UNAVAILABLE');
      assert.equal(await there.write(7, 1, put('again'), { age: 5 }), 1);
    });

    it('are scanned in the order of their bytes, in pages bounded by names or by size', async () => {
      const names = ['a/1', 'a/10', 'a/2', 'a/\uff5e', 'a/😀'];
      for (const name of ['a', 'a/1/x', 'a/3', 'b/1', ...names]) await here.write(7, 1, put(name), { name });
      await here.write(7, 2, DELETE, { name: 'a/3' });
      for (const bounds of [{}, { names: 2 }, { bytes: 1 }]) {
        const found = [];
        let after;
        do {
          const { records, cursor } = await there.scan('a/*', { ...bounds, after });
          assert.ok(records.length <= (bounds.names ?? bounds.bytes ?? Infinity));
          found.push(...records.map(({ name, version, value }) => [name, version, decode(value)]));
          after = cursor;
        } while (after !== undefined);
        assert.deepEqual(
          found,
          names.map((name) => [name, 1, name]),
        );
      }
    });

    it('are changed by a transaction all together or not at all, and once however often it is sent', async () => {
      const both = ['doc', 'other'];
      for (const { records } of new Set([here, there])) await subscribe(records, 'other');
      await there.write(8, 1, put('text'), { name: 'text' });
      assert.equal(await here.transact(7, 1, [...both, 'text']), 'INVALID_VALUE');
      assert.deepEqual(await here.transact(7, 2, both), [1, 1]);
      assert.deepEqual(await there.transact(7, 2, both, { epoch: 2, age: 5 }), [1, 1]);
      assert.deepEqual(await here.transact(7, 3, []), []);
      assert.deepEqual(await there.read('other'), { version: 1, stamp: nextStamp(0, 7, 2), value: { n: 1 } });
      for (const station of [here, there]) {
        await until(() => station.changes('other').length + station.changes('doc').length === 2);
        assert.deepEqual(
          station.groups.filter((names) => names.length > 0).map((names) => names.toSorted()),
          [both],
        );
      }
    });

    it('are changed by a transaction only while its reads hold, and otherwise it gets those that do not', async () => {
      await there.write(8, 1, INCREMENT);
      const doc = await here.read();
      assert.deepEqual(await here.transact(7, 1, ['other'], { reads: { doc: 0, absent: 0 } }), { doc });
      assert.deepEqual(await here.transact(7, 1, ['other'], { reads: { doc: doc.stamp, absent: 0 } }), [1]);
    });

    it('are in a scan once their creation by a transaction has been delivered, and no sooner', async () => {
      await subscribe(here.records, 'made/*');
      const writing = (async () => {
        for (let id = 1; id <= 40; id++) await there.transact(8, id, [`made/${id}`, `made/${id - 1}`]);
      })();
      while (here.changes('made/40').length === 0) await here.scan('made/*');
      await writing;
      const delivered = new Map();
      for (const { kind, name, version, result } of here.stream) {
        if (kind === 'change') delivered.set(name, [version, { n: version }]);
        if (kind !== 'page') continue;
        assert.deepEqual(
          new Map(result.records.map((each) => [each.name, [each.version, decode(each.value)]])),
          delivered,
        );
      }
    });

    if (!asksAccess) return;

    it('are stored only as a rule has seen them, however long it takes', async () => {
      const access = {
        check() {},
        async checkWrite(_name, { before, after }) {
          await new Promise(setImmediate);
          assert.equal(after.n, (before?.n ?? 0) + 1);
          if (after.n > 10) throw new MillraceError('DENIED', 'Full');
        },
      };
      const writes = Array.from({ length: 30 }, (_, at) =>
        [here, there][at % 2].write(at + 1, 1, INCREMENT, { access }),
      );
      assert.equal((await Promise.all(writes)).filter((answer) => answer === 'DENIED').length, 20);
      assert.deepEqual((await here.read()).value, { n: 10 });
    });
  });
}
