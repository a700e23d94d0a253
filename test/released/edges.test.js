import assert from 'node:assert/strict';
import { LOGINS } from '../edge/tiers.js';
import { startProxy } from '../support/proxy.js';
import { current, needsReleased, released } from '../support/released.js';
import { until } from '../support/wait.js';
import { featuresBetween } from './features.js';

for (const [edgeBuild, originBuild] of [
  [released, current],
  [current, released],
]) {
  describe(`a ${edgeBuild.name} edge of a ${originBuild.name} origin @slow`, () => {
    needsReleased();
    featuresBetween(['the edge', 'the origin'], async (options) => {
      const origin = await originBuild.startNode(options);
      const link = await startProxy(origin);
      // An edge takes its topics from its origin.
      const edge = await edgeBuild.startNode({ ...options, topics: [], upstream: { url: link.url, token: 'admin' } });
      const sides = [
        { node: edge, build: edgeBuild },
        { node: origin, build: originBuild },
      ];
      return { sides, links: [link] };
    });

    it("has a ban close the user's clients on both, and lists those of the current one", async () => {
      const origin = await originBuild.startNode(LOGINS);
      const edge = await edgeBuild.startNode({ ...LOGINS, upstream: { url: origin.url, token: 'admin' } });
      const node = edgeBuild === current ? edge : origin;
      const clients = await Promise.all([edge, origin].map((each) => released.connect(each, { token: 'ada' })));
      assert.equal((await node.connections()).length, 1);
      await node.ban('ada');
      await until(() => clients.every(({ status }) => status === 'closed'));
      await assert.rejects(released.connect(node, { token: 'ada' }), { code: 'DENIED' });
    });
  });
}

describe("a released edge of an origin that sets a topic's valueBytes", () => {
  needsReleased();

  it('is refused, since it could not enforce that', async () => {
    const { url } = await current.startNode({ topics: [{ match: 'a', valueBytes: 10 }] });
    await assert.rejects(released.startNode({ upstream: { url } }), { message: /valueBytes/ });
  });
});

describe("a released edge of an origin that sets a topic's partition", () => {
  needsReleased();

  it('is refused, since it would look for history in other logs', async () => {
    const { url } = await current.startNode({ topics: [{ match: 'a', partition: 'label' }] });
    await assert.rejects(released.startNode({ upstream: { url } }), { message: /"partition"/ });
  });
});
