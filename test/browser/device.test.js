import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { launchBrowser } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';

// Heartbeats are 25 s apart, so no wait here can end because of them.
describe('a tab whose device or page changes, in Chromium @slow', function () {
  this.timeout(30_000);
  needs('chromium');
  let browser, context, page, node, proxy, backend, site;

  before(async () => {
    browser = await launchBrowser({ hasBackForwardCache: true });
    // A node's own pages forbid caching, which would keep them out of the back/forward cache.
    site = createServer((_request, response) => response.setHeader('content-type', 'text/html').end('<p>Hello'));
    await once(site.listen(0, '127.0.0.1'), 'listening');
  });
  after(async () => {
    await browser?.close();
    site?.close();
  });

  const pageUrl = (path) => `http://127.0.0.1:${site.address().port}/${path}`;
  const holds = (condition) => until(() => page.evaluate(condition));

  beforeEach(async () => {
    node = await startNode();
    [proxy, backend, context] = await Promise.all([startProxy(node), connect(node), browser.newContext()]);
    afterTest(() => context.close());
    await backend.records.set('doc', 'old');
    page = await context.newPage();
    await page.goto(pageUrl('app'));
    await page.evaluate(
      async ([library, url]) => {
        // Safari 16 lacks it.
        delete URL.canParse;
        const client = (await import(library)).createClient(url);
        const record = client.records.open('doc');
        await Promise.all([record.ready, client.presence.join('room').ready]);
        const statuses = [];
        client.on('status', (status) => statuses.push(status));
        Object.assign(globalThis, { client, record, statuses });
      },
      [`${node.httpUrl}/client.js`, proxy.url],
    );
  });

  /** To the page, a sleep is a jump of the time of day between two ticks of its timers. */
  const sleep = () =>
    page.evaluate(() => {
      const { now } = Date;
      Date.now = () => now() + 600_000;
    });

  async function loseSocket() {
    proxy.abandon();
    await backend.records.set('doc', 'new');
  }

  it('is not open while offline, and catches up once online', async () => {
    proxy.abandon();
    proxy.stall();
    await context.setOffline(true);
    await holds(`client.status === 'reconnecting' && record.status === 'stale'`);
    await backend.records.set('doc', 'new');
    proxy.abandon();
    proxy.restore();
    await context.setOffline(false);
    await holds(`record.value === 'new' && record.status === 'live'`);
  });

  it('catches up after a change of network that shows only as online', async () => {
    await loseSocket();
    await page.evaluate(`dispatchEvent(new Event('online'))`);
    await holds(`record.value === 'new'`);
  });

  it('catches up after a sleep', async () => {
    await loseSocket();
    await sleep();
    await holds(`record.value === 'new'`);
    assert.deepEqual(await page.evaluate('statuses'), ['reconnecting', 'open']);
  });

  it('keeps a connection that has survived a sleep, and the call on it', async () => {
    const answer = () => new Promise((resolve) => setTimeout(resolve, 2500, 'done'));
    await backend.rpc.provide('slow', answer).ready;
    await sleep();
    assert.equal(await page.evaluate(`client.rpc.call('slow')`), 'done');
    assert.deepEqual(await page.evaluate('statuses'), []);
  });

  it('leaves its rooms in the back/forward cache, after its last words, and rejoins', async () => {
    const seen = await collect(backend, 'bye');
    const countMembers = async () => (await backend.presence.list('room')).length;
    await page.evaluate(`addEventListener('pagehide', () => client.events.emit('bye', 1))`);
    await page.evaluate(`addEventListener('visibilitychange', () => client.events.emit('bye', 2), { once: true })`);
    await page.goto(pageUrl('elsewhere'));
    await until(async () => (await countMembers()) === 0);
    assert.deepEqual(seen.data.toSorted(), [1, 2]);
    await backend.records.set('doc', 'new');

    await page.goBack({ waitUntil: 'commit' });
    await until(async () => (await countMembers()) === 1);
    await holds(`record.value === 'new'`);
    assert.deepEqual(await page.evaluate('statuses'), ['reconnecting', 'open']);
  });

  it("keeps a byte order mark, sends an iframe's objects, and refuses a file", async () => {
    const text = `\ufeff${'x'.repeat(100)}`;
    await backend.records.set('doc', { text });
    await holds('record.value.text');
    assert.equal(await page.evaluate('record.value.text.length'), text.length);

    const code = await page.evaluate(async () => {
      const { contentWindow } = document.body.appendChild(document.createElement('iframe'));
      await globalThis.record.set(contentWindow.eval(`[new Date(5), new Map([['a', 1]]), new ArrayBuffer(1)]`));
      return globalThis.record.set({ file: new File(['a'], 'a.txt') }).catch((error) => error.code);
    });
    assert.equal(code, 'INVALID_VALUE');
    assert.deepEqual((await backend.records.get('doc')).value, [new Date(5), { a: 1 }, Uint8Array.of(0)]);
  });
});
