import assert from 'node:assert/strict';
import { HttpBudget } from '../../dist/server/http/http-budget.js';
import { assertStalledUploadsGiveWay } from '../http/support.js';
import { startNode } from '../support/nodes.js';

describe('stalled uploads that fill limits.bufferedBytes', () => {
  it('are refused, and a later body is not', async () => {
    await assertStalledUploadsGiveWay(await startNode({ limits: { bufferedBytes: 1024 * 1024 } }));
  });
});

describe('the budget of HTTP', () => {
  let budget;
  let cutOff;
  const holder = (name) => ({ cutOff: () => cutOff.push(name) });

  beforeEach(() => {
    budget = new HttpBudget(1000, () => {});
    cutOff = [];
  });

  it('cuts off a large stalled upload, and not the smaller replies that came after it', () => {
    budget.addChunk(holder('stalled'), 800);
    budget.addReply(holder('reader'), 100);
    const upload = holder('new');
    assert.deepEqual([budget.addChunk(upload, 100), budget.addChunk(upload, 100), cutOff], [true, true, ['stalled']]);
  });

  it('cuts off nobody for a body or a result that would not fit even then', () => {
    budget.reserve('ada', 800);
    budget.addReply(holder('reader'), 100);
    assert.deepEqual([budget.addChunk(holder('new'), 300), budget.reserve('bo', 300), cutOff], [false, false, []]);
    budget.release('ada', 800);
    assert.deepEqual([budget.reserve('ada', 900), cutOff], [true, []]);
  });

  it("keeps a quarter free of one user's requests", () => {
    const fits = ['ada', 'ada', 'ada', 'ada', 'bo'].map((user) => budget.reserve(user, 250));
    assert.deepEqual(fits, [true, true, true, false, true]);
    budget.release('ada', 250);
    assert.equal(budget.reserve('ada', 250), true);
  });

  it('cuts off only some readers while requests that are being handled hold most of it', () => {
    budget.reserve('ada', 800);
    for (const name of ['a', 'b', 'c', 'd']) budget.addReply(holder(name), 50);
    assert.deepEqual([budget.addChunk(holder('new'), 10), cutOff], [true, ['a', 'b']]);
  });
});
