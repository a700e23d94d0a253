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
});
