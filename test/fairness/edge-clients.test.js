import assert from 'node:assert/strict';
import { startEdge } from '../edge/tiers.js';
import { range } from '../records/support.js';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';

describe("one client's backlog on an edge", () => {
  it('waits at the edge while the link is slow, so that the writes of others go first', async () => {
    const asked = [];
    const options = { rules: [{ match: '**', write: ({ name }) => asked.push(name) > 0 }] };
    const edge = await startEdge(await startNode(options), options);
    const [busy, bystander] = [await connect(edge), await connect(edge)];
    edge.link.throttle(20_000, 'up');
    const writes = range(2000).map((n) => busy.records.set(`a/${n}`, n));
    await until(() => asked.length > 0);
    await bystander.records.set('b', 1);
    assert.ok(asked.indexOf('b') < 500, `The bystander came after ${asked.indexOf('b')} others`);
    edge.link.restore();
    await Promise.all(writes);
  });

  it('of reads takes turns with the reads of others @slow', async () => {
    const node = await startNode();
    const edge = await startEdge(node);
    const [busy, bystander, writer] = [await connect(edge), await connect(edge), await connect(node)];
    await Promise.all([writer.records.set('large', 'x'.repeat(300_000)), writer.records.set('small', 1)]);
    // After small results, many reads of one client run together.
    await Promise.all(range(2000).map(() => busy.records.get('small')));
    let answered = 0;
    const reads = range(200).map(() => busy.records.get('large').then(() => answered++));
    await until(() => answered > 0);
    const before = answered;
    await bystander.records.get('small');
    assert.ok(answered - before < 50, `The bystander came after ${answered - before} others`);
    await Promise.all(reads);
  });
});
