import assert from 'node:assert/strict';
import { launchBrowser } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect } from '../support/nodes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { startWithTls } from '../transports/nodes.js';

describe('a tab in Chromium, with a node that has the option tls @slow', function () {
  this.timeout(30_000);
  needs('chromium');
  needs('openssl');

  it('loads the client over https, exchanges small and large events in order, and closes cleanly', async () => {
    const [node, browser] = await Promise.all([startWithTls(), launchBrowser()]);
    afterTest(() => browser.close());
    const page = await browser.newPage({ ignoreHTTPSErrors: true });
    const response = await page.goto(`https://127.0.0.1:${node.port}/healthz`);
    assert.equal((await response.securityDetails()).protocol, 'TLS 1.3');
    await page.evaluate(async (url) => {
      const { createClient } = await import('/client.js');
      const client = (globalThis.client = createClient(url));
      await client.events.subscribe('ping', (data) => client.events.emit('pong', data)).ready;
    }, node.url);

    const client = await connect(node);
    const seen = await collect(client, 'pong');
    const sent = ['ü😀'.repeat(100), 'x'.repeat(900_000), ...Array(5000).keys()];
    for (const data of sent) client.events.emit('ping', data);
    await until(() => seen.data.length === sent.length);
    await page.evaluate(() => {
      globalThis.client.events.emit('pong', 'last');
      return globalThis.client.close();
    });
    await until(() => seen.data.length > sent.length);
    assert.deepEqual(seen.data, [...sent, 'last']);
  });
});
