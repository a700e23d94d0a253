import assert from 'node:assert/strict';
import { checkAvailability } from './checker/availability.js';
import { checkEvents } from './checker/events.js';
import { mayBeLost } from './checker/operations.js';

const covers = (_kind, name) => name === 'down';
const operation = (name, rest) => ({
  id: 'a1',
  name,
  sender: name,
  sentAt: 10,
  settledAt: 20,
  outcome: 'confirmed',
  ...rest,
});
const kindsOf = (violations) => violations.map((violation) => violation.split(':')[0]);

describe('the checker, when some slots of a Redis Cluster are down', () => {
  const outages = [{ from: 0, to: 5000, covers }];
  const check = (operations) =>
    kindsOf(checkAvailability({ outages, writes: [], locks: [], events: [], calls: [], ...operations }));

  for (const kind of ['writes', 'locks', 'events', 'calls']) {
    it(`lets ${kind} fail or wait only on those slots`, () => {
      for (const trouble of [{ outcome: 'UNAVAILABLE' }, { outcome: undefined }, { settledAt: 3000 }]) {
        assert.deepEqual(check({ [kind]: [operation('down', trouble), operation('up')] }), []);
        assert.deepEqual(check({ [kind]: [operation('up', trouble), operation('down')] }), ['unavailable']);
      }
    });
  }

  it("accepts one slow operation among prompt ones, and a rule's denial", () => {
    assert.deepEqual(
      check({ writes: [operation('up', { settledAt: 3000 }), operation('up', { outcome: 'DENIED' })] }),
      [],
    );
  });

  it('allows a loss, or a gap in history, only on the primary that failed', () => {
    const loss = { from: 0, to: 30, covers };
    assert.deepEqual([mayBeLost(operation('down'), loss), mayBeLost(operation('up'), loss)], [true, false]);
    const subscriptions = [{ subscriber: 'b', hasEventHistory: true, ids: [], gaps: [40] }];
    const checkOn = (name) =>
      checkEvents({ events: [operation(name, { hasEventHistory: true })], subscriptions, loss });
    assert.deepEqual([kindsOf(checkOn('down')), kindsOf(checkOn('up'))], [[], ['lost', 'false gap']]);
  });
});
