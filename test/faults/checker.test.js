import assert from 'node:assert/strict';
import { checkCalls } from './checker/calls.js';
import { checkRegistrations, checkProviderOverlap } from './checker/registrations.js';
import { checkEvents } from './checker/events.js';
import { checkExpiry } from './checker/expiry.js';
import { checkFeeds } from './checker/feeds.js';
import { checkMemory } from './checker/memory.js';
import { checkRecords } from './checker/records.js';
import { checkTransactions } from './checker/transactions.js';

const assertKinds = (violations, ...kinds) =>
  assert.deepEqual(
    violations.map((violation) => violation.split(':')[0]),
    kinds,
  );

/** The id's letter is the sender. An operation is in flight from time 10 to 20, unless `rest` says otherwise. */
const operation = (id, rest) => ({ id, sender: id[0], sentAt: 10, settledAt: 20, outcome: 'confirmed', ...rest });

describe('the checker of expiry', () => {
  const at = (time, rest) => operation('a1', { sentAt: time, settledAt: time + 10, ...rest });
  const check = (rest, names = [], loss = undefined) =>
    checkExpiry({ locks: [at(10, { reads: [], renewals: [], ...rest })], loss }, [
      { holder: 'a', isLive: true, isIdle: true, names },
    ]);

  it('accepts either outcome near the deadline, and the loss of a renewal that Redis lost', () => {
    for (const isFound of [true, false]) assertKinds(check({ reads: [at(610, { isFound })] }));
    assertKinds(check({ renewals: [at(610)] }, ['a1']));
    assertKinds(check({ renewals: [at(610, { outcome: 'CONFLICT' })] }));
    assertKinds(check({ renewals: [at(610)] }, [], { from: 600, to: 700 }));
  });

  it('finds a record that is read, renewed or watched after its time', () => {
    assertKinds(check({ reads: [at(900, { isFound: true })] }), 'outlived');
    assertKinds(check({ renewals: [at(900)] }, ['a1']), 'outlived');
    assertKinds(check({}, ['a1']), 'outlived');
  });

  it('finds a record that is gone before its time, or after a renewal', () => {
    assertKinds(check({ reads: [at(100, { isFound: false })] }), 'lost');
    assertKinds(check({ renewals: [at(610)] }), 'lost');
  });
});

describe('the checker of transactions', () => {
  const check = (transfer, logs, rest) =>
    checkTransactions(
      { transactions: [operation('a1', { names: ['x', 'y'], ...transfer })], wrongTotals: [], skews: [], ...rest },
      new Map(['x', 'y'].map((name, index) => [name, { value: { log: logs[index] } }])),
    );

  it('accepts a transfer in both accounts, and in neither if it was not confirmed or Redis lost it', () => {
    assertKinds(check({}, [['a1'], ['a1']]));
    assertKinds(check({ outcome: 'OUTCOME_UNKNOWN' }, [[], []]));
    assertKinds(check({}, [[], []], { loss: { from: 0, to: 15 } }));
  });

  it('finds a transfer that is torn, lost, doubled or applied although it failed', () => {
    assertKinds(check({ outcome: 'OUTCOME_UNKNOWN' }, [['a1'], []]), 'torn');
    assertKinds(check({}, [[], []]), 'lost');
    assertKinds(check({}, [['a1', 'a1'], ['a1']]), 'doubled');
    assertKinds(check({ outcome: 'CONFLICT' }, [['a1'], ['a1']]), 'refused');
  });

  it('finds a wrong total, and write skew', () => {
    assertKinds(
      check({}, [['a1'], ['a1']], { wrongTotals: [{ holder: 'a', total: 1 }], skews: ['a'] }),
      'torn',
      'skewed',
    );
  });
});

describe('the checker of records', () => {
  const write = (id, rest) => operation(id, { name: 'r', ...rest });
  const recordOf = (log) => ({ value: { count: log.length, log }, version: log.length });
  const check = (writes, log, { loss, copies = [], record = recordOf(log) } = {}) =>
    checkRecords({ writes, loss }, { stored: new Map([['r', record]]), copies });

  it('accepts any interleaving of writers, and either outcome of a write in doubt', () => {
    const writes = [write('a1'), write('a2'), write('b1'), write('b2', { outcome: 'OUTCOME_UNKNOWN' })];
    assertKinds(check(writes, ['b1', 'a1', 'a2']));
    assertKinds(check(writes, ['a1', 'b1', 'b2', 'a2']));
  });

  it('finds a write that is lost, doubled or invented', () => {
    assertKinds(check([write('a1'), write('a2')], ['a2']), 'lost');
    assertKinds(check([write('a1')], ['a1', 'a1']), 'doubled');
    assertKinds(check([], ['a1']), 'invented');
  });

  it("finds a write behind its sender's next, or behind one that was sent after it was confirmed", () => {
    assertKinds(check([write('a1'), write('a2')], ['a2', 'a1']), 'reordered');
    assertKinds(check([write('a1'), write('b1', { sentAt: 21, settledAt: 30 })], ['b1', 'a1']), 'reordered');
  });

  it('finds a write that was applied to a state for which its rule denies it', () => {
    const name = 'r/ruled';
    const checkRuled = (log, denied = []) => {
      const writes = [
        ...log.map((id) => write(id, { name })),
        ...denied.map((id) => write(id, { name, outcome: 'DENIED' })),
      ];
      return checkRecords({ writes }, { stored: new Map([[name, recordOf(log)]]), copies: [] });
    };
    assertKinds(checkRuled(['b3', 'a1'], ['c4']));
    assertKinds(checkRuled(['a1', 'b3']), 'forbidden');
    assertKinds(check([write('a1', { outcome: 'DENIED' })], []), 'error');
  });

  it('finds a refused write that was applied', () => {
    assertKinds(check([write('a1', { outcome: 'UNAVAILABLE' })], []));
    assertKinds(check([write('a1', { outcome: 'UNAVAILABLE' })], ['a1']), 'refused');
  });

  it('finds a promise that never settled, or failed with an error that no fault explains', () => {
    assertKinds(check([write('a1', { outcome: undefined })], []), 'unsettled');
    assertKinds(check([write('a1', { outcome: 'INTERNAL' })], []), 'error');
  });

  it('finds a record whose parts disagree', () => {
    assertKinds(check([write('a1')], [], { record: { ...recordOf(['a1']), version: 2 } }), 'torn');
    assertKinds(check([write('a1')], [], { record: { value: { count: 2, log: ['a1'] }, version: 1 } }), 'torn');
  });

  it('finds a copy that differs or is not live', () => {
    const withCopy = (status, log) =>
      check([write('a1')], ['a1'], { copies: [{ name: 'r', status, record: recordOf(log) }] });
    assertKinds(withCopy('live', ['a1']));
    assertKinds(withCopy('live', ['b1']), 'diverged');
    assertKinds(withCopy('stale', ['a1']), 'diverged');
  });

  it('allows only the loss of writes that were under way while Redis lost data', () => {
    assertKinds(check([write('a1')], [], { loss: { from: 19, to: 30 } }));
    assertKinds(check([write('a1')], [], { loss: { from: -Infinity, to: 11 } }));
    assertKinds(check([write('a1')], [], { loss: { from: 21, to: 30 } }), 'lost');
    assertKinds(check([write('a1')], [], { loss: { from: -Infinity, to: 9 } }), 'lost');
    assertKinds(check([write('a1')], ['a1', 'a1'], { loss: { from: -Infinity, to: 30 } }), 'doubled');
  });
});

describe('the checker of events', () => {
  function check(hasEventHistory, ids, { gaps = [], loss, second } = {}) {
    const events = [operation('a1'), operation('a2', second)].map((each) => ({
      hasEventHistory,
      connection: 1,
      ...each,
    }));
    return checkEvents({ events, subscriptions: [{ subscriber: 'z', hasEventHistory, ids, gaps }], loss });
  }

  for (const hasEventHistory of [false, true]) {
    it(`finds events ${hasEventHistory ? 'with' : 'without'} history that are doubled, reordered, refused or invented`, () => {
      assertKinds(check(hasEventHistory, ['a1', 'a2']));
      assertKinds(check(hasEventHistory, ['a1'], { second: { outcome: 'OUTCOME_UNKNOWN' } }));
      assertKinds(check(hasEventHistory, ['a1', 'a2', 'a1']), 'doubled');
      assertKinds(check(hasEventHistory, ['a2', 'a1']), 'reordered');
      assertKinds(check(hasEventHistory, ['a1', 'a2'], { second: { outcome: 'UNAVAILABLE' } }), 'refused');
      assertKinds(check(hasEventHistory, ['a1', 'a2', 'a3']), 'invented');
      assertKinds(check(hasEventHistory, ['a1'], { second: { outcome: undefined } }), 'unsettled');
    });
  }

  it('accepts a missing event only with a gap that was reported after it was sent', () => {
    assertKinds(check(false, ['a2'], { gaps: [11] }));
    assertKinds(check(false, ['a2'], { gaps: [9] }), 'silent gap');
    assertKinds(check(false, ['a2'], { loss: { from: 0, to: 30 } }), 'silent gap');
  });

  it('demands an unconfirmed event of everybody once it has reached anybody', () => {
    const events = [operation('a1', { hasEventHistory: false, outcome: 'OUTCOME_UNKNOWN' })];
    const subscriptions = [['a1'], []].map((ids) => ({ hasEventHistory: false, ids, gaps: [] }));
    assertKinds(checkEvents({ events, subscriptions }), 'silent gap');
  });

  it('demands an order across connections only with history', () => {
    assertKinds(check(false, ['a2', 'a1'], { second: { connection: 2 } }));
    assertKinds(check(true, ['a2', 'a1'], { second: { connection: 2 } }), 'reordered');
  });

  it('allows no gap for events that history holds', () => {
    assertKinds(check(true, ['a2'], { gaps: [30] }), 'lost', 'false gap');
    assertKinds(check(true, ['a2'], { gaps: [30], loss: { from: -Infinity, to: 9 } }), 'lost');
  });

  it('demands a gap for history that Redis lost, unless it lost only its latest', () => {
    assertKinds(check(true, ['a2'], { loss: { from: -Infinity, to: 30 } }), 'silent gap');
    assertKinds(check(true, ['a2'], { loss: { from: -Infinity, to: 30 }, gaps: [40] }));
    assertKinds(check(true, ['a2'], { loss: { from: 15, to: 30 } }));
  });
});

describe('the checker of calls', () => {
  const check = (rest, runs) => checkCalls({ calls: [operation('a1', { result: 'a1', ...rest })], runs });

  it('accepts one run, and none if the call failed', () => {
    assertKinds(check({}, ['a1']));
    assertKinds(check({ outcome: 'PROVIDER_LOST' }, []));
    assertKinds(check({ outcome: 'TIMEOUT' }, ['a1']));
  });

  it('finds a call that ran twice, ran although refused, got a wrong answer or got none', () => {
    assertKinds(check({}, ['a1', 'a1']), 'doubled');
    assertKinds(check({ outcome: 'NO_PROVIDER' }, ['a1']), 'refused');
    assertKinds(check({ result: 'b1' }, ['a1']), 'invented');
    assertKinds(check({}, []), 'invented');
    assertKinds(check({ outcome: undefined }, []), 'unsettled');
  });
});

describe('the checker of registrations', () => {
  function check(view, providers = ['a'], unreachable = []) {
    const views = [{ observer: 'a', members: ['a'], listeners: ['a'], providers: ['a'], unsure: [], ...view }];
    return checkRegistrations(
      { views, providedNames: [{ name: 'f', providers }] },
      { present: ['a'], absent: ['x'], unreachable },
    );
  }

  it('finds ghosts of every kind, and registrations that did not come back', () => {
    assertKinds(check({}));
    for (const role of ['members', 'listeners', 'providers']) {
      assertKinds(check({ [role]: ['a', 'x'] }), 'ghost');
      assertKinds(check({ [role]: [] }), 'missing');
    }
    assertKinds(check({ unsure: ['x'] }), 'ghost');
    assertKinds(check({ members: ['a', 'roaming-0', 'roaming-0'] }), 'ghost');
  });

  it('demands one provider for each name, not counting one that cannot be told to stop', () => {
    assertKinds(check({}, []), 'missing');
    assertKinds(check({}, ['x'], ['x']), 'missing');
    assertKinds(check({}, ['a', 'x']), 'two providers');
    assertKinds(check({}, ['a', 'x'], ['x']));
  });

  it('finds provider periods that overlap for longer than a handover', () => {
    const overlap = (to, unreachablePeriods = [], name = 'f') => {
      const providerPeriods = [
        { name: 'f', host: 'a', from: 0, to },
        { name, host: 'b', from: 1000, to: Infinity },
      ];
      return checkProviderOverlap({ providerPeriods, unreachablePeriods }, 9000);
    };
    assertKinds(overlap(1100));
    assertKinds(overlap(Infinity, [], 'other'));
    assertKinds(overlap(Infinity), 'two providers');
    assertKinds(overlap(5000, [{ host: 'a', from: 0, to: 4900 }]));
    assertKinds(overlap(8000, [{ host: 'a', from: 0, to: 4900 }]), 'two providers');
    assertKinds(overlap(5000, [{ host: 'c', from: 0, to: 4900 }]), 'two providers');
  });
});

describe('the checker of memory', () => {
  const samples = (sizeAt) => Array.from({ length: 40 }, (_, at) => sizeAt(at));

  it('accepts warming up and a spike, and finds steady growth', () => {
    assertKinds(
      checkMemory(
        'a',
        samples((at) => (at === 38 ? 200 : 60 + 3 * Math.min(at, 10))),
      ),
    );
    assertKinds(
      checkMemory(
        'a',
        samples((at) => 80 + at),
      ),
      'memory',
    );
  });

  it('does not pass a run that was too short to measure', () => assertKinds(checkMemory('a', [80, 80, 80]), 'memory'));
});

describe('the checker of change feeds', () => {
  const stored = new Map([['r', { value: { log: ['a', 'b', 'c'] } }]]);
  const feedOf = (ids, failure) => ({ reader: 'x', writes: [...ids].map((id) => ({ name: 'r', id })), failure });
  const check = (feed, consumer = feedOf('abc'), loss = undefined) =>
    checkFeeds({ feeds: [feed], consumer, loss }, { stored });
  const loss = { from: 1, to: 2 };

  it('finds a change that a feed lacks, repeats, gets out of order or invents, even if Redis lost data', () => {
    assertKinds(check(feedOf('abc')));
    assertKinds(check(feedOf('ac')), 'lost');
    assertKinds(check(feedOf('abbc')), 'doubled');
    assertKinds(check(feedOf('bac')), 'reordered');
    assertKinds(check(feedOf('abxc'), feedOf('abc'), loss), 'invented');
  });

  it('lets the consumer repeat changes, but not skip one', () => {
    assertKinds(check(feedOf('abc'), feedOf('ababc')));
    assertKinds(check(feedOf('abc'), feedOf('aac')), 'lost');
  });

  it('lets a feed lose its position only if Redis lost data', () => {
    assertKinds(check(feedOf('a', 'POSITION_LOST'), feedOf('abc'), loss));
    assertKinds(check(feedOf('a', 'POSITION_LOST')), 'error');
  });
});
