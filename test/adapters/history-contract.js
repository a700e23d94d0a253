// `open` resolves with two or more connected adapters, as in contract.js.
import assert from 'node:assert/strict';
import { matches } from '../../dist/protocol/names.js';
import { fc } from '../support/random.js';
import { until } from '../support/wait.js';
import { decode, encode } from './contract.js';

/** A subscription gets the stored events only of topics that have history. */
const WITH_HISTORY = { topics: [{ match: 'h/**', history: {} }] };

/** Resolves once the event is stored. */
function append({ history }, name, value, { size = 1000, ttl, time } = {}) {
  return new Promise((resolve, reject) => {
    const listener = { onStored: (_event, error) => (error ? reject(error) : resolve()) };
    history.append({
      name,
      body: encode(value),
      persist: true,
      retention: { size, ttl, pattern: 'h/**' },
      time,
      listener,
    });
  });
}

const logOf = ({ history }, selector) => history.logsOf(selector, true)[0];
const headOf = (adapter, name = 'h') => new Promise((done) => adapter.history.head(logOf(adapter, name), done));
const readPage = ({ history }, query) => new Promise((done) => history.read({ count: 0, bytes: 1e5, ...query }, done));
const backfillFrom = (head) => [...head, '', 0];

/** Reads pages up to the head. Gives the `values`, whether any was `lost`, and the last `page`. */
async function readAll(adapter, selector, from, options) {
  const result = { values: [], isLost: false };
  do {
    result.page = await readPage(adapter, { selector, from: result.page?.next ?? from, ...options });
    result.values.push(...result.page.events.map(({ body }) => decode(body)));
    result.isLost ||= result.page.lost !== undefined;
  } while (String(result.page.next) !== String(result.page.head));
  return result;
}

/** Subscribes to `selector`, and records each delivery. */
async function subscribe({ events, history }, selector) {
  const batches = [];
  history.deliverTo({
    deliver: (after, head, stored) => batches.push({ after, head, values: stored.map(({ body }) => decode(body)) }),
  });
  await new Promise((onLive) => events.subscribe(selector, { onLive, onStale() {}, onGap() {} }));
  return batches;
}

export function historyContract(open) {
  describe('history', () => {
    it('delivers the events of all nodes in one unbroken chain, in the order of each', async () => {
      const [a, b] = await open(WITH_HISTORY);
      const batches = await subscribe(b, 'h/1');
      let head = await headOf(b);
      const serials = Array.from({ length: 1500 }, (_, serial) => serial);
      await Promise.all(serials.flatMap((serial) => [append(a, 'h/1', serial), append(b, 'h/1', `${serial}`)]));
      for (const batch of batches) {
        assert.deepEqual(batch.after, head);
        ({ head } = batch);
      }
      await until(() => batches.flatMap(({ values }) => values).length === 3000);
      const values = batches.flatMap((batch) => batch.values);
      assert.deepEqual(values.filter(Number.isInteger), serials);
      assert.deepEqual(
        values.filter((value) => !Number.isInteger(value)),
        serials.map(String),
      );
      assert.ok(batches.length < 20, 'Commits are grouped');
    });

    it('gives each result its place among the deliveries, and a head that is before later appends', async () => {
      const [a, b] = await open(WITH_HISTORY);
      const batches = await subscribe(b, 'h/1');
      const first = await headOf(b);
      for (let round = 0; round < 20; round++) {
        const stored = append(a, 'h/1', round);
        const [head, delivered] = await new Promise((done) =>
          b.history.read({ selector: 'h/1', from: first, count: 0, bytes: 1 }, (page) =>
            done([page.head, batches.at(-1)?.head ?? first]),
          ),
        );
        assert.deepEqual(head, delivered);
        await stored;
      }
      const [head] = await Promise.all([headOf(b), append(b, 'h/1', 'later')]);
      assert.deepEqual((await readAll(b, 'h/1', head)).values, ['later']);
    });

    it('agrees with a model, whatever the sizes, selectors, pages and number of names @slow', async () => {
      const names = ['h/a', 'h/a/b', 'h/a.b', 'h/b', 'h/é', 'h/😀', 'h/\uffee', 'h/%s -'];
      const event = fc.record({ name: fc.constantFrom(...names), size: fc.integer({ min: 1, max: 5 }) });
      const scenario = fc.record({
        before: fc.array(event, { maxLength: 30, size: 'max' }),
        after: fc.array(event, { maxLength: 30, size: 'max' }),
        selector: fc.constantFrom('h/**', 'h/*', 'h/*/b', 'h/a', 'h/a.b', 'h/%s -'),
        bytes: fc.constantFrom(1, 150, 1e5),
        count: fc.integer({ min: 1, max: 4 }),
        fillers: fc.constantFrom(0, 130),
      });
      const [a, b] = await open();
      let run = 0;
      const check = async ({ before, after, selector, bytes, count, fillers }) => {
        const root = `h/${run++}`;
        const rooted = (name) => name.replace('h', root);
        const kept = new Map(names.map((name) => [name, []]));
        const all = [];
        const appendAll = (events) =>
          Promise.all(
            events.map(({ name, size }) => {
              kept.set(name, [...kept.get(name), all.length].slice(-size));
              return append(a, rooted(name), all.push(name) - 1, { size });
            }),
          );
        await Promise.all(Array.from({ length: fillers }, (_, index) => append(a, `${root}/z/z/${index}`, -1)));
        await appendAll(before);
        const from = await headOf(b);
        await appendAll(after);

        const missed = [...all.keys()].filter((serial) => serial >= before.length && matches(selector, all[serial]));
        const left = missed.filter((serial) => kept.get(all[serial]).includes(serial));
        const recovery = await readAll(b, rooted(selector), from, { bytes });
        assert.deepEqual([recovery.values, recovery.isLost], [left, left.length < missed.length]);

        const past = names
          .filter((name) => matches(selector, name))
          .toSorted((x, y) => Buffer.compare(Buffer.from(x), Buffer.from(y)))
          .flatMap((name) =>
            kept
              .get(name)
              .filter((serial) => serial < before.length)
              .slice(-count),
          );
        const replay = await readAll(b, rooted(selector), backfillFrom(from), { bytes, count });
        assert.deepEqual(
          [replay.values.filter((serial) => serial >= 0), replay.isLost],
          [[...past, ...left], recovery.isLost],
        );
      };
      await fc.assert(fc.asyncProperty(scenario, check), { numRuns: 100 });
    });

    it('says so when the name that a backfill stopped in has dropped what was to come next', async () => {
      const [a] = await open();
      await Promise.all([1, 2, 3].map((serial) => append(a, 'h/1', serial)));
      const query = { selector: 'h/*', count: 3, bytes: 1 };
      const { next } = await readPage(a, { ...query, from: backfillFrom(await headOf(a)) });
      await append(a, 'h/1', 4, { size: 2 });
      const { values, isLost } = await readAll(a, 'h/*', next, query);
      assert.deepEqual([values, isLost], [[3, 4], true]);
    });

    it('knows a position that is not its own', async () => {
      const [a] = await open();
      const [log, epoch] = await headOf(a);
      await append(a, 'h/1', 'new');
      const foreign = await readAll(a, 'h/1', [log, epoch + 1, 1]);
      const ahead = await readAll(a, 'h/1', [log, epoch, Number.MAX_SAFE_INTEGER]);
      assert.deepEqual([foreign.values, foreign.isLost, ahead.values, ahead.isLost], [['new'], true, [], true]);

      await new Promise((done) => a.history.resetEpochs(log, done));
      const disowned = await readAll(a, 'h/1', [log, epoch, 0]);
      assert.deepEqual([disowned.values, disowned.isLost], [[], true]);
    });

    it('never gives an expired event, even when more expire at once than one sweep takes', async () => {
      const [a] = await open();
      const from = await headOf(a);
      const old = { ttl: 60_000, time: Date.now() - 60_001, size: 5000 };
      await Promise.all(Array.from({ length: 2500 }, (_, serial) => append(a, `h/${serial % 3}`, serial, old)));
      await append(a, 'h/1', 'fresh', { ttl: 60_000 });
      const { values, isLost } = await readAll(a, 'h/*', from);
      assert.deepEqual([values, isLost], [['fresh'], true]);
    });

    it('forgets a name some time after its events have expired, and notes how far that went', async () => {
      const [a] = await open({ limits: { repeatMs: 1 } });
      const from = await headOf(a);
      await Promise.all([append(a, 'h/gone', 1, { ttl: 1 }), append(a, 'h/kept', 2, { ttl: 1 })]);
      await append(a, 'h/kept', 3, { size: 1 });
      await until(async () => (await readAll(a, 'h/gone', from)).page.forgotten.length > 0);
      const { isLost, page } = await readAll(a, 'h/gone', from);
      assert.deepEqual([isLost, page.forgotten[0][0]], [false, 'h/**']);
      assert.deepEqual((await readAll(a, 'h/kept', from)).values, [3]);
    });
  });
}
