import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { becomes, range } from '../records/support.js';
import { launchBrowser } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { launchFirefox } from '../support/firefox.js';
import { connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { valueOf } from './support.js';

const QUOTA_KB = 4096;
const BROWSERS = {
  chromium: launchBrowser,
  firefox: () => launchFirefox({ 'dom.quotaManager.temporaryStorage.fixedLimit': QUOTA_KB }),
};

/** Runs in a page. It leaves `client`, `errors` and some helpers there. */
async function startClient([url, options]) {
  const { createClient } = await import('/client.js');
  const client = createClient(url, options);
  const errors = [];
  client.on('error', ({ code, data }) => errors.push(data ? { code, data } : code));
  Object.assign(globalThis, {
    client,
    errors,
    append: (item) => void client.records.patch('list', [{ op: 'insert', path: [], item }]),
    stored: () =>
      client.stored().then(
        () => 'stored',
        ({ code }) => code,
      ),
    async shown(name) {
      const handle = client.records.open(name);
      await handle.ready;
      return [handle.status, handle.value ?? null];
    },
  });
}

for (const [tool, launch] of Object.entries(BROWSERS)) {
  describe(`the offline store in ${tool} @slow`, function () {
    this.timeout(60_000);
    needs(tool);
    let browser, context, site, origin;
    let node, proxy, other, offline;
    let stores = 0;
    /** Pages are used again, since a new one costs far more than a navigation. */
    const idlePages = [];

    before(async () => {
      const client = readFileSync(new URL('../../dist/client.js', import.meta.url));
      site = createServer(({ url }, response) => {
        if (url === '/client.js') response.writeHead(200, { 'content-type': 'text/javascript' }).end(client);
        else response.writeHead(200, { 'content-type': 'text/html' }).end('<!doctype html><title>Tab</title>');
      });
      await once(site.listen(0, '127.0.0.1'), 'listening');
      origin = `http://127.0.0.1:${site.address().port}`;
      browser = await launch();
      context = tool === 'chromium' ? await browser.newContext() : browser;
    });
    after(async () => {
      await browser?.close();
      site?.close();
      site?.closeAllConnections();
    });

    async function start(options) {
      node = await startNode(options);
      other = await connect(node, { token: 'eve' });
      offline = `store-${++stores}`;
    }
    beforeEach(() => start());

    /** A page with a client. Each client has a new proxy, since Firefox delays connections to a port that has refused. */
    async function openTab({ isOffline = false, ...options } = {}) {
      const page = idlePages.pop() ?? (await context.newPage());
      if (!page.url().startsWith(origin)) await page.goto(origin);
      proxy = await startProxy(node);
      if (isOffline) proxy.refuse();
      let isOpen = true;
      const tab = {
        page,
        proxy,
        run: (work, argument) => page.evaluate(work, argument),
        errors: () => page.evaluate(() => errors),
        /** Ends the document without a word to its client. */
        async leave() {
          if (!isOpen || page.isClosed()) return;
          isOpen = false;
          await page.reload();
          idlePages.push(page);
        },
      };
      afterTest(tab.leave);
      await page.evaluate(startClient, [proxy.url, { offline, ...options }]);
      return tab;
    }

    async function visit(names, options) {
      const tab = await openTab(options);
      await tab.run((all) => Promise.all(all.map(shown)).then(stored), names);
      await tab.leave();
      return tab;
    }

    async function appendOffline(items, options) {
      const tab = await openTab({ isOffline: true, ...options });
      assert.equal(await tab.run((all) => (all.forEach(append), stored()), items), 'stored');
      return tab;
    }

    async function reopen(options) {
      const tab = await openTab(options);
      await tab.run(() => client.flush());
      await until(() => tab.run(() => client.pendingWrites === 0));
      return tab;
    }

    const list = () => valueOf(other, 'list');

    it('shows a copy with its pending writes after an offline reload, and applies them once', async () => {
      await other.records.set('list', ['stored']);
      await visit(['list']);
      await (await appendOffline([1, 2])).leave();
      const tab = await openTab({ isOffline: true });
      await becomes(() => tab.run(() => client.pendingWrites), 2);
      assert.deepEqual(await tab.run(() => shown('list')), ['stale', ['stored', 1, 2]]);
      await tab.leave();
      assert.deepEqual([await (await reopen()).errors(), await list()], [[], ['stored', 1, 2]]);
    });

    it('applies a write once whose confirmation was lost before a reload', async () => {
      const tab = await reopen();
      tab.proxy.silence('down');
      await tab.run(() => append(1));
      await until(list);
      await tab.leave();
      assert.deepEqual([await (await reopen()).errors(), await list()], [[], [1]]);
    });

    it('reports such a write after repeatMs, and does not apply it', async () => {
      await start({ limits: { repeatMs: 100 } });
      const tab = await reopen();
      tab.proxy.silence('up');
      await tab.run(() => (append(1), stored()));
      const sentAt = Date.now();
      await tab.leave();
      await until(() => Date.now() > sentAt + 100);
      const data = [{ type: 'patch', name: 'list', operations: [{ op: 'insert', path: [], item: 1 }] }];
      assert.deepEqual(
        [await (await reopen()).errors(), await list()],
        [[{ code: 'OUTCOME_UNKNOWN', data }], undefined],
      );
    });

    it('applies what three closed tabs left once and in order, when two open at once', async () => {
      const tabs = [];
      for (const name of 'abc') tabs.push(await appendOffline([`${name}1`, `${name}2`]));
      await Promise.all([tabs[0].page.close(), tabs[1].leave(), tabs[2].leave()]);
      const opened = await Promise.all([reopen(), reopen()]);
      await becomes(list, ['a1', 'a2', 'b1', 'b2', 'c1', 'c2']);
      assert.deepEqual(await Promise.all(opened.map((tab) => tab.errors())), [[], []]);
    });

    it('lets one tab write and flush while another is frozen', async () => {
      const frozen = await appendOffline(['frozen']);
      const awake = await reopen();
      const thaw = await freeze(frozen.page);
      assert.equal(await awake.run(() => (append('awake'), client.flush().then(stored))), 'stored');
      assert.deepEqual(await list(), ['awake']);
      await thaw();
      frozen.proxy.restore();
      await frozen.run(() => client.flush());
      assert.deepEqual([await list(), await frozen.errors()], [['awake', 'frozen'], []]);
    });

    /** Only Chromium can be told to freeze a page. In Firefox a dialog stops a page's scripts, timers and events. */
    async function freeze(page) {
      if (tool === 'chromium') {
        const session = await context.newCDPSession(page);
        await session.send('Page.setWebLifecycleState', { state: 'frozen' });
        return () => session.send('Page.setWebLifecycleState', { state: 'active' });
      }
      return page.openDialog();
    }

    it('keeps one user’s copies and writes from the next', async () => {
      await start({ auth: ({ token }) => ({ id: token }) });
      await other.records.set('list', []);
      await visit(['list'], { token: 'ada' });
      await (await appendOffline(['ada'], { token: 'ada' })).leave();
      const bob = await reopen({ token: 'bob' });
      assert.deepEqual([await bob.run(() => shown('list')), await bob.errors()], [['live', []], ['UNAUTHENTICATED']]);
      await bob.run(() => client.clearOffline());
      assert.deepEqual([await (await reopen({ token: 'bob' })).errors(), await list()], [[], []]);
    });

    it('corrects copies of a record that was deleted, and of one made again at the same version', async () => {
      const names = ['gone', 'again'];
      await Promise.all(names.map((name) => other.records.set(name, 'old')));
      await visit(names);
      await Promise.all(names.map((name) => other.records.delete(name)));
      await other.records.set('again', 'new');
      await visit(names);
      const tab = await openTab({ isOffline: true });
      assert.deepEqual(await tab.run((all) => Promise.all(all.map(shown)), names), [
        ['stale', null],
        ['stale', 'new'],
      ]);
      const query = async () => {
        const handle = client.records.query('*');
        await shown('again');
        return [handle.status, handle.rows];
      };
      assert.deepEqual(await tab.run(query), ['loading', []]);
    });

    it('fetches no value again when 1,000 records are unchanged', async () => {
      const names = range(1000).map((n) => `r/${n}`);
      await Promise.all(names.map((name) => other.records.set(name, name.padEnd(300, '.'))));
      const received = [(await visit(names)).proxy.bytes.down, (await visit(names)).proxy.bytes.down];
      assert.ok(received[0] > 300_000 && received[1] < 30_000, String(received));
    });

    it('says so when site data is cleared with writes pending, and sends them from memory', async () => {
      const tab = await appendOffline([1]);
      if (tool === 'chromium') {
        const session = await context.newCDPSession(tab.page);
        await session.send('Storage.clearDataForOrigin', { origin, storageTypes: 'indexeddb' });
      } else {
        const remove = (name) =>
          new Promise((done) => indexedDB.deleteDatabase(name).addEventListener('success', () => done()));
        await tab.run(remove, `millrace/${offline}`);
      }
      assert.equal(await tab.run(() => stored()), 'UNAVAILABLE');
      // Chromium aborts a read that it gets while it is still clearing. The client then finds the cause at its next poll.
      await becomes(tab.errors, ['UNAVAILABLE']);
      tab.proxy.restore();
      await becomes(list, [1]);
      assert.deepEqual(await tab.errors(), ['UNAVAILABLE']);
    });

    it('does not hold up a later release that upgrades the database, and keeps its pending writes', async () => {
      const old = await appendOffline([1]);
      const upgrade = (name) =>
        new Promise((resolve) => {
          const request = indexedDB.open(name, 2);
          request.addEventListener('upgradeneeded', () => request.result.createObjectStore('more'));
          request.addEventListener('success', () => resolve(request.result.close()));
        });
      await (await openTab({ offline: undefined })).run(upgrade, `millrace/${offline}`);
      assert.equal(await old.run(() => (append(2), stored())), 'stored');
      await old.leave();
      assert.deepEqual([await (await reopen()).errors(), await list()], [[], [1, 2]]);
    });

    if (tool === 'chromium') {
      it('applies a write after its tab has crashed', async () => {
        const { page } = await appendOffline([1]);
        const session = await context.newCDPSession(page);
        // All pages of the origin may share the process.
        const pages = [page, ...idlePages.splice(0)];
        session.send('Page.crash').catch(() => {});
        await page.waitForEvent('crash');
        await Promise.all(pages.map((each) => each.close()));
        await reopen();
        await becomes(list, [1]);
      });
    }

    it('says so when the quota is full, and calls nothing stored that is not', async () => {
      // Chromium remembers an origin's free space for a while, so this takes one that has stored nothing.
      const usual = origin;
      origin = origin.replace('127.0.0.1', 'localhost');
      afterTest(() => (origin = usual));
      if (tool === 'chromium') {
        idlePages.push(await context.newPage());
        const session = await context.newCDPSession(idlePages.at(-1));
        await session.send('Storage.overrideQuotaForOrigin', { origin, quotaSize: QUOTA_KB * 1024 });
      }
      const tab = await openTab({ isOffline: true });
      const count = await tab.run(async () => {
        // Random bytes, since browsers compress what they store.
        const noise = () => Array.from({ length: 8 }, () => crypto.getRandomValues(new Uint8Array(65_536)));
        for (let n = 0; n < 40; n++) {
          void client.records.set(`r/${n}`, noise());
          if ((await stored()) !== 'stored') return n;
        }
      });
      assert.ok(count > 0, `${count} writes were stored`);
      assert.deepEqual(await tab.errors(), ['LIMIT_EXCEEDED']);
      await tab.leave();
      await reopen();
      assert.equal((await other.records.list('r/*')).length, count);
    });
  });
}
