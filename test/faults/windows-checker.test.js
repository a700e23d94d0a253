import assert from 'node:assert/strict';
import { checkWindows, flawOf } from './checker/windows.js';

const row = (name, count, version = count) => ({ name, value: { count }, version });
const query = { where: { count: { $gte: 2 } }, orderBy: ['count'], limit: 2 };

describe('the checker of windows', () => {
  it('finds a duplicate, a hole, a torn row, a wrong order and a row that does not match', () => {
    const flawIn = (...rows) => flawOf({ query, rows, count: 3 });
    assert.equal(flawIn(row('a', 2), row('b', 3)), undefined);
    assert.match(flawIn(row('a', 2), row('a', 3)), /twice/);
    assert.match(flawIn(row('a', 2)), /1 rows of 3/);
    assert.match(flawIn(row('a', 2), row('b', 3, 4)), /not that of its version/);
    assert.match(flawIn(row('b', 2), row('a', 2)), /out of order/);
    assert.match(flawIn(row('a', 1), row('b', 2)), /does not match/);
  });

  it('finds a window that differs from the store, is not live, or has an update pending', () => {
    const stored = new Map([
      ['a', { value: { count: 2 }, version: 2 }],
      ['b', undefined],
    ]);
    const right = { holder: 'q', status: 'live', query, rows: [row('a', 2)], count: 1, flaws: [], updates: 0 };
    const kindsFor = (view) => checkWindows(stored, [{ ...right, ...view }]).map((text) => text.split(':')[0]);
    const views = [{}, { count: 2 }, { rows: [row('a', 3)] }, { status: 'stale' }, { updates: 1 }, { flaws: ['x'] }];
    assert.deepEqual(views.map(kindsFor), [[], ['diverged'], ['diverged'], ['diverged'], ['unsettled'], ['torn']]);
  });
});
