import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { OrderCheck } from '../../dist/probe/order-check.js';
import { fc } from '../support/random.js';

const upTo = (max, min = 1) => fc.integer({ min, max });

describe("the dashboard's count of the deliveries that were due", () => {
  it("is what a subscriber's own checks find outstanding when nothing has arrived", async () => {
    const entryPoints = [fileURLToPath(new URL('../../dashboard/model/matching.ts', import.meta.url))];
    const { outputFiles } = await build({ entryPoints, bundle: true, format: 'esm', write: false });
    const { expectedOf } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);

    const providers = fc.record({ topics: upTo(7), connections: upTo(9) });
    const subscribers = upTo(7).chain((topics) =>
      fc.record({ topics: fc.constant(topics), connections: upTo(5), subscriptions: upTo(topics, 0) }),
    );
    const property = fc.property(providers, subscribers, upTo(100, 0), (provider, subscriber, sent) => {
      const { topics, connections, subscriptions } = subscriber;
      // A wildcard with too few topics gets more than it checks.
      fc.pre(subscriptions > 0 || topics >= provider.topics);
      const count = subscriptions || topics;
      let outstanding = 0;
      for (let index = 0; index < connections; index++) {
        outstanding += new OrderCheck(provider, { first: (index * count) % topics, count, of: topics }).outstanding(
          sent,
        );
      }
      assert.equal(expectedOf(subscriber, provider, sent), outstanding);
    });
    fc.assert(property, { numRuns: 500 });
  });
});
