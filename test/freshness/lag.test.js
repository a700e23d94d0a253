import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { startEdge } from '../edge/tiers.js';
import { connect, startNode } from '../support/nodes.js';
import { stopProcesses } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { startNginx } from '../transports/nginx.js';
import { startWithTls } from '../transports/nodes.js';
import { greatestAges, startBusyReader, startReader } from './feed.js';

const RUN_MS = 7000;
const LINK_BYTES_PER_SECOND = { small: 16_000, large: 32_000 };
/** How long those links take to carry the twenty latest values once. */
const ROUND_MS = { small: 70, large: 570 };

async function startSlowReader(target, feed, bytesPerSecond = LINK_BYTES_PER_SECOND[feed]) {
  const proxy = await startProxy(target);
  const reader = await startReader(proxy, feed);
  proxy.throttle(bytesPerSecond, 'down');
  return reader;
}

/** `cases` has for each reader the time that it needs for the latest values. */
async function assertFresh(node, cases) {
  const entries = Object.entries(cases);
  const readers = Object.fromEntries(entries.map(([key, [reader]]) => [key, reader]));
  const ages = await greatestAges(await connect(node), readers, RUN_MS);
  const stale = entries.filter(([key, [, roundMs]]) => ages[key] > 2000 + roundMs).map(([key]) => key);
  assert.deepEqual(stale, [], JSON.stringify(ages));
}

describe('a slow reader is at most 2 s and a round of values behind, from the first change on @slow', function () {
  this.timeout(60_000);
  needs('nginx');
  needs('openssl');
  afterEach(stopProcesses);

  it('behind a proxy that buffers for it, behind nginx, and on an edge with a slow link', async () => {
    const node = await startNode();
    const [nginx, edge] = [await startNginx(node), await startEdge(node)];
    const onEdge = await startReader(edge, 'small');
    edge.link.throttle(LINK_BYTES_PER_SECOND.small, 'down');
    await assertFresh(node, {
      proxy: [await startSlowReader(node, 'small'), ROUND_MS.small],
      proxyLarge: [await startSlowReader(node, 'large'), ROUND_MS.large],
      slowest: [await startSlowReader(node, 'small', 4000), 4 * ROUND_MS.small],
      nginx: [await startSlowReader(nginx, 'small'), ROUND_MS.small],
      nginxLarge: [await startSlowReader(nginx, 'large'), ROUND_MS.large],
      edge: [onEdge, ROUND_MS.small],
    });
  });

  it('over TLS', async () => {
    const node = await startWithTls();
    await assertFresh(node, {
      small: [await startSlowReader(node, 'small'), ROUND_MS.small],
      large: [await startSlowReader(node, 'large'), ROUND_MS.large],
    });
  });

  it('with handlers that take 5 ms or 20 ms', async () => {
    const node = await startNode();
    await assertFresh(node, {
      five: [await startBusyReader(node, 'small', 5), 100],
      twenty: [await startBusyReader(node, 'small', 20), 400],
      twentyLarge: [await startBusyReader(node, 'large', 20), 400],
    });
  });
});

describe('a reader whose link collapses under what it has been sent @slow', function () {
  this.timeout(60_000);

  it('is stale for as long as its values are older than the bound', async () => {
    const node = await startNode();
    const proxy = await startProxy(node);
    const shown = new Float64Array(20);
    const handle = (await connect(proxy)).records.watch('large/*', ({ index, at }) => (shown[index] = at));
    await handle.ready;
    const feed = greatestAges(await connect(node), { shown }, RUN_MS + 1000);
    await sleep(1500);
    proxy.throttle(LINK_BYTES_PER_SECOND.small, 'down');
    let liveAge = 0;
    const sampling = setInterval(() => {
      if (handle.status === 'live') liveAge = Math.max(liveAge, Date.now() - Math.min(...shown));
    }, 20);
    const ages = await feed.finally(() => clearInterval(sampling));
    const bound = 2000 + 2 * ROUND_MS.large;
    assert.ok(ages.shown > bound && liveAge <= bound, JSON.stringify({ ...ages, liveAge }));
  });
});
