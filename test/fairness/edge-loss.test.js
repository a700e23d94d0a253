import assert from 'node:assert/strict';
import { cutOff, startEdge } from '../edge/tiers.js';
import { startNode } from '../support/nodes.js';
import { connectRaw, message } from '../support/raw-client.js';
import { until } from '../support/wait.js';

describe('an origin that loses an edge', () => {
  it('sends each of very many subscriptions one gap, while others end', async () => {
    const origin = await startNode();
    const edge = await startEdge(origin);
    const [stays, leaves] = [await connectRaw(origin), await connectRaw(origin)];
    const ids = Array.from({ length: 5000 }, (_, index) => index + 1);
    const subscriptions = ids.map((id) => message('Subscribe', id, `a/${id % 2000}`));
    for (const raw of [stays, leaves]) raw.sendBytes(...subscriptions);
    await until(() => stays.messages.length === ids.length && leaves.messages.length === ids.length);

    await cutOff(edge);
    leaves.socket.destroy();
    const gaps = () => stays.messages.filter(({ name }) => name === 'Gap').map(({ fields }) => fields[0]);
    await until(() => gaps().length >= ids.length);
    assert.deepEqual(
      gaps().toSorted((a, b) => a - b),
      ids,
    );
  });
});
