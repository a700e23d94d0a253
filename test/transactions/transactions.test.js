import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { becomes, connectThroughProxy, goOffline, goOnline, open, outcomes, range, watch } from '../records/support.js';
import { collect, connect } from '../support/nodes.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { accountNames, add, audit, move, readAndMove, storedValues, totalOf } from './support.js';

const ALL = { read: true, write: true, emit: true };

onEachTopology('a transaction', (start) => {
  async function clients(options) {
    const { near, far } = await start(options);
    return { near, far, ada: await connect(near, { token: 'ada' }), bob: await connect(far, { token: 'bob' }) };
  }

  it('applies its writes and events together, and resolves with what its function returns', async () => {
    const { ada, bob } = await clients();
    await Promise.all([bob.records.set('accounts/0', { balance: 0 }), bob.records.set('drafts/17', 'x')]);
    const { totals, values } = await audit(bob, accountNames(2));
    const { calls } = await watch(bob, 'drafts/*');
    const atEvent = [];
    await bob.events.subscribe('audit/*', (data) => atEvent.push([data, values()])).ready;

    const result = await ada.transaction(async (tx) => {
      assert.deepEqual(await tx.get('accounts/0'), { value: { balance: 0 }, version: 1 });
      tx.patch('accounts/0', add(-5));
      tx.patch('accounts/1', add(5));
      tx.set('transfers/17', { amount: 5 }, { ifVersion: 0 });
      tx.delete('drafts/17');
      tx.emit('audit/transfers', { id: 17 });
      return 'done';
    });

    assert.equal(result, 'done');
    await becomes(() => atEvent, [[{ id: 17 }, [{ balance: -5 }, { balance: 5 }]]]);
    assert.deepEqual([...totals], [0]);
    assert.deepEqual(calls.at(-1), ['drafts/17', undefined, 0]);
    assert.deepEqual(await ada.records.get('transfers/17'), { value: { amount: 5 }, version: 1 });
  });

  it('sees its own writes, and gives a record one new version for all of them', async () => {
    const { ada } = await clients();
    for (const name of 'abcd') ada.records.set(name, { balance: 1 });
    const seen = await ada.transaction(async (tx) => {
      tx.patch('a', add(1));
      tx.patch('a', add(1));
      tx.patch('b', add(1));
      tx.set('b', { balance: 10 });
      tx.patch('b', add(1));
      tx.patch('c', add(1));
      tx.delete('c');
      tx.delete('d');
      tx.set('d', 'again');
      return Promise.all([...'abcd'].map((name) => tx.get(name)));
    });
    const expected = [{ balance: 3 }, { balance: 11 }, undefined, 'again'];
    const at = (version) => expected.map((value) => value && { value, version });
    assert.deepEqual(seen, at(1));
    assert.deepEqual(await Promise.all([...'abcd'].map((name) => ada.records.get(name))), at(2));
  });

  it('fails at once, with nothing applied, if its last part is denied, invalid or too large', async () => {
    const { ada, bob } = await clients({
      limits: { valueBytes: 2000, transactionParts: 5 },
      rules: [{ match: 'secret/*' }, { match: '**', ...ALL }],
    });
    await bob.records.set('text', 'no number');
    const events = await collect(bob, 'news');
    let runs = 0;
    const ending = (addLast) =>
      ada.transaction(async (tx) => {
        runs++;
        await tx.get('first');
        tx.set('first', 1);
        tx.emit('news', 1);
        await addLast(tx);
      });
    const endings = {
      'DENIED write': (tx) => tx.set('secret/a', 1),
      'DENIED read': (tx) => tx.get('secret/a'),
      'DENIED emit': (tx) => tx.emit('secret/a'),
      'DENIED admin': (tx) => tx.set('$admin/bans/bob', {}),
      'INVALID_NAME name': (tx) => tx.set('a/*', 1),
      'INVALID_VALUE value': (tx) => tx.set('a', undefined),
      'INVALID_VALUE caught': (tx) => assert.throws(() => tx.set('a', undefined)),
      'INVALID_VALUE patch': (tx) => tx.patch('text', [{ op: 'increment', path: [] }]),
      'INVALID_OPTION option': (tx) => tx.set('a', 1, { ifversion: 1 }),
      'INVALID_OPTION emit': (tx) => tx.emit('news', 1, { id: 'once' }),
      'CONFLICT version': (tx) => tx.set('text', 1, { ifVersion: 7 }),
      'CONFLICT test before a set': (tx) => {
        tx.patch('text', [{ op: 'test', path: [], value: 'other' }]);
        tx.set('text', 1);
      },
      'LIMIT_EXCEEDED value': (tx) => tx.set('a', 'x'.repeat(2001)),
      'LIMIT_EXCEEDED message': (tx) => tx.set('a', 'x'.repeat(100_000)),
      'LIMIT_EXCEEDED parts': (tx) => range(3).forEach((index) => tx.set(`a/${index}`, 1)),
    };
    for (const [title, addLast] of Object.entries(endings)) {
      await assert.rejects(ending(addLast), { code: title.split(' ')[0] }, title);
    }
    assert.equal(runs, Object.keys(endings).length);
    assert.equal(await bob.records.get('first'), undefined);
    await ada.events.emit('news', 'last', { confirm: true });
    await becomes(() => events.data, ['last']);
    assert.deepEqual(ada.errors, []);
  });

  it('runs again if a record that it read has changed or come to exist, and gives up after its attempts', async () => {
    const { ada, bob } = await clients();
    const seen = [];
    await ada.transaction(async (tx) => {
      seen.push((await tx.get('a'))?.value);
      if (seen.length === 1) await bob.records.set('a', 'made');
      // The record comes back at the version that the transaction read.
      if (seen.length === 2) await bob.records.delete('a').then(() => bob.records.set('a', 'made again'));
      tx.set('copy', seen.at(-1) ?? null);
    });
    assert.deepEqual(seen, [undefined, 'made', 'made again']);
    assert.deepEqual(await bob.records.get('copy'), { value: 'made again', version: 1 });

    let runs = 0;
    const doomed = async (tx) => {
      await tx.get('a');
      await bob.records.set('a', ++runs);
      tx.set('never', 1);
    };
    await assert.rejects(ada.transaction(doomed, { attempts: 3 }), { code: 'CONFLICT' });
    assert.equal(runs, 3);
    assert.equal(await bob.records.get('never'), undefined);
  });

  it('rejects with ABORTED if its function throws, unless what it read was out of date', async () => {
    const { ada, bob } = await clients();
    const cause = new Error('Too little');
    let runs = 0;
    const spend = () =>
      ada.transaction(async (tx) => {
        const account = await tx.get('account');
        tx.patch('account', add(-5));
        if (++runs === 2) await bob.records.set('account', { balance: 5 });
        if (!(account?.value.balance >= 5)) throw cause;
      });
    await assert.rejects(spend(), { code: 'ABORTED', cause });
    await spend();
    assert.equal(runs, 3);
    assert.deepEqual(await storedValues(bob, ['account']), [{ balance: 0 }]);
  });

  it('runs one of two again that each write what the other only read', async () => {
    const { ada, bob } = await clients();
    let runs = 0;
    const leave = (client, mine, other) =>
      client.transaction(async (tx) => {
        const hasLeft = await tx.get(other);
        runs++;
        await until(() => runs >= 2);
        if (!hasLeft) tx.set(mine, 'left');
      });
    await Promise.all([leave(ada, 'ada', 'bob'), leave(bob, 'bob', 'ada')]);
    assert.equal(runs, 3);
    assert.deepEqual((await storedValues(ada, ['ada', 'bob'])).filter(Boolean), ['left']);
  });

  it('lets twenty clients, or one client twenty times, create or increment a record', async () => {
    const { near, far, ada } = await clients();
    const many = await Promise.all(range(20).map((index) => connect(index % 2 ? near : far, { token: 'u' })));
    for (const [name, writers] of [
      ['shared', many],
      ['own', many.map(() => ada)],
    ]) {
      const createOrIncrement = async (tx) => {
        const record = await tx.get(name);
        tx.set(name, (record?.value ?? 0) + 1);
        return !record;
      };
      const created = await Promise.all(writers.map((client) => client.transaction(createOrIncrement)));
      assert.equal(created.filter(Boolean).length, 1);
      assert.deepEqual(await ada.records.get(name), { value: 20, version: 20 });
    }
  });

  it('keeps its place among the single writes of its client', async () => {
    const { ada, bob } = await clients();
    const append = (item) => [{ op: 'insert', path: 'log', item }];
    for (const index of range(30)) {
      if (index % 3 === 0) ada.records.patch('a', append(index));
      else ada.transaction((tx) => [...'ab'].forEach((name) => tx.patch(name, append(index))));
    }
    await ada.flush();
    assert.deepEqual(await storedValues(bob, ['a']), [{ log: range(30) }]);
  });

  it('shows at once if it reads nothing, and is rolled back as a whole', async () => {
    const { ada } = await clients({ rules: [{ match: '**', ...ALL, write: ({ after }) => after.balance < 10 }] });
    const names = accountNames(2);
    const { totals, values } = await audit(ada, names);
    const moves = [move(ada, ...names, 1), move(ada, ...names, 10)];
    assert.deepEqual(values(), [{ balance: -11 }, { balance: 11 }]);
    assert.deepEqual(await outcomes(moves), [undefined, 'DENIED']);
    assert.deepEqual(values(), [{ balance: -1 }, { balance: 1 }]);
    await readAndMove(ada, ...names);
    assert.deepEqual(values(), [{ balance: -2 }, { balance: 2 }]);
    assert.deepEqual([...totals], [0]);
  });

  it('waits through a reconnect, and applies once if its answer was lost', async () => {
    const { near, bob } = await clients();
    const ada = await connectThroughProxy(near, { token: 'ada', offlineMs: 1 });
    const names = accountNames(2);
    const { totals, values } = await audit(ada, names);
    const events = await collect(bob, 'news');
    ada.proxy.silence('down');
    const lost = [move(ada, ...names), ada.transaction((tx) => tx.emit('news', 'once'))];
    await becomes(() => storedValues(bob, names), [{ balance: -1 }, { balance: 1 }]);
    await becomes(() => events.data, ['once']);
    await goOffline(ada);
    const offline = readAndMove(ada, ...names);
    await goOnline(ada);
    await Promise.all([...lost, offline]);
    await ada.events.emit('news', 'last', { confirm: true });

    assert.deepEqual(await storedValues(bob, names), [{ balance: -2 }, { balance: 2 }]);
    await becomes(values, [{ balance: -2 }, { balance: 2 }]);
    await becomes(() => events.data, ['once', 'last']);
    assert.deepEqual([...totals], [0]);
  });

  it('is never shown in part to a reader that reconnects', async () => {
    const { near, bob } = await clients();
    const reader = await connectThroughProxy(near, { token: 'ada' });
    const names = accountNames(40);
    const { totals, values } = await audit(reader, names);
    const watched = await watch(reader, 'accounts/*');
    const watchTotals = new Set();
    const onChange = () => queueMicrotask(() => watchTotals.add(totalOf(watched.values.values())));
    await reader.records.watch('accounts/*', onChange).ready;
    await goOffline(reader);
    await Promise.all(range(20).map((index) => move(bob, names[index], names[39 - index], index + 1)));
    await goOnline(reader);
    await becomes(values, await storedValues(bob, names));
    await until(() => watched.values.size === 40);
    assert.deepEqual([[...totals], [...watchTotals]], [[0], [0]]);
  });

  it('waits for async rules, which judge the state that it is applied to, while others keep writing', async () => {
    const judged = [];
    async function write({ user, name, before }) {
      if (user.id !== 'ada') return true;
      if (name === 'busy') judged.push(before.balance);
      await sleep(5);
      return true;
    }
    const { ada, bob } = await clients({ rules: [{ match: '**', read: true, write }] });
    await bob.records.set('busy', { balance: 0 });
    const busy = await open(bob, 'busy');
    const isMarked = () => busy.value.marked !== undefined;
    const hammering = (async () => {
      while (!isMarked()) await bob.records.patch('busy', add(1));
    })();
    const marked = watch(bob, 'busy').then(({ calls }) => until(() => calls.find(([, value]) => value.marked)));
    await ada.transaction((tx) => {
      tx.patch('busy', [{ op: 'set', path: 'marked', value: true }]);
      tx.set('other', 1);
    });
    await hammering;
    assert.equal((await marked)[1].balance, judged.at(-1));
  });

  it('is delivered whole when it shares a batch with other commits', async () => {
    const { ada, bob } = await clients();
    const names = accountNames(60);
    const { totals, values } = await audit(bob, names);
    for (const round of range(3)) {
      const others = range(200).map((index) => ada.transaction((tx) => tx.set(`others/${index}`, round)));
      await Promise.all([...others, ...range(30).map((index) => move(ada, names[index], names[30 + index]))]);
    }
    await becomes(values, await storedValues(ada, names));
    assert.deepEqual([...totals], [0]);
  });

  it('starves nobody and keeps the total, when many clients move money among few accounts @slow', async () => {
    const { near, far, ada, bob } = await clients();
    const names = accountNames(6);
    const audits = await Promise.all([audit(ada, names), audit(bob, names)]);
    const tellers = await Promise.all(range(24).map((index) => connect(index % 2 ? near : far, { token: 'u' })));
    const readTotal = (tx) =>
      Promise.all(names.map((name) => tx.get(name))).then((records) => totalOf(records.map((each) => each?.value)));
    await Promise.all(
      tellers.map(async (client, index) => {
        for (const step of range(12)) {
          const [from, to] = [names[(index + step) % 6], names[(index + step + 1 + (index % 5)) % 6]];
          if (index === 0) assert.equal(await client.transaction(readTotal), 0);
          else await (index % 4 === 1 ? move : readAndMove)(client, from, to, index);
        }
      }),
    );
    const stored = await storedValues(bob, names);
    assert.equal(totalOf(stored), 0);
    for (const { values, totals, calls } of audits) {
      await becomes(values, stored);
      assert.deepEqual([...totals], [0]);
      assert.ok(calls > 100);
    }
  });

  it('is never shown in part to a reader that skips changes @slow', async () => {
    const { near, bob } = await clients();
    const reader = await connectThroughProxy(near, { token: 'ada' });
    const names = accountNames(8);
    const audited = await audit(reader, names);
    reader.proxy.throttle(100_000, 'down');
    const padding = (step) => ({ op: 'set', path: 'padding', value: `${step}`.padEnd(2000) });
    let step = 0;
    for (const endsAt = Date.now() + 2500; Date.now() < endsAt || step < 400; await sleep(5)) {
      const moveAndPad = (from) => (tx) => {
        tx.patch(names[from], [...add(-++step), padding(step)]);
        tx.patch(names[(from + 1 + (step % 7)) % 8], [...add(step), padding(step)]);
      };
      await Promise.all(range(8).map((from) => bob.transaction(moveAndPad(from))));
    }
    reader.proxy.restore();
    await becomes(audited.values, await storedValues(bob, names));
    assert.ok(audited.calls < 2 * step, `${audited.calls} calls for ${step} transactions`);
    assert.deepEqual([...audited.totals], [0]);
  });
});
