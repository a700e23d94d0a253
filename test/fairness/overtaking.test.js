import assert from 'node:assert/strict';
import { Overtaking } from '../../dist/server/features/records/pipeline/overtaking.js';

describe('the line of a write pipeline', () => {
  it("lets a lone request pass a slow flood's next burst, although the line has run empty since the last", () => {
    const overtaking = new Overtaking();
    const [flood, lone] = [{}, {}];
    const line = [];
    const request = (connection) => {
      line.push({ isScheduled: true, connection });
      overtaking.onRequest(line, connection, true);
    };
    overtaking.onBatch(7, 1);
    overtaking.onBatch(1, 0);
    for (let count = 0; count < 8; count++) request(flood);
    request(lone);
    assert.equal(
      line.findIndex(({ connection }) => connection === lone),
      2,
    );
  });

  it("keeps a connection's request behind one that it made while a batch was being taken", () => {
    const overtaking = new Overtaking();
    const connection = {};
    const request = (line, name) => {
      line.push({ isScheduled: true, name });
      overtaking.onRequest(line, connection, true);
      return line;
    };
    overtaking.onBatchStart();
    const meanwhile = request([], 'first');
    const left = Array.from({ length: 100 }, () => ({ isScheduled: true }));
    overtaking.onBatch(10, left.length);
    const names = request([...left, ...meanwhile], 'second').flatMap(({ name }) => name ?? []);
    assert.deepEqual(names, ['first', 'second']);
  });
});
