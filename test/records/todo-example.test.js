import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { launchBrowser } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { stopProcesses, TestProcess } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { becomes, range } from './support.js';

const SERVER = fileURLToPath(new URL('../../examples/todo/server.js', import.meta.url));
const MARKUP = '<img src=x onerror="document.title=1"> & "more"';

async function startExample(env) {
  const server = new TestProcess(process.execPath, [SERVER], { env });
  const [url] = await server.waitFor('stdout', /http:\S+\//);
  return Object.assign(server, { url });
}

async function openTab(browser, url, options) {
  const page = await browser.newPage(options);
  const errors = [];
  page.on('pageerror', (error) => errors.push(error));
  await page.goto(url);
  const tab = {
    page,
    errors,
    row: (text) => page.locator(`li:has([value=${JSON.stringify(text)}])`),
    shows: (status) => page.locator('#status', { hasText: status }).waitFor(),
    tasks: () =>
      page.$$eval('li', (rows) => rows.map(({ children: [done, text] }) => (done.checked ? '✓' : '') + text.value)),
    async add(...texts) {
      for (const text of texts) {
        await page.fill('#add input', text);
        await page.keyboard.press('Enter');
      }
    },
  };
  await tab.shows('Saved');
  return tab;
}

describe('the to-do example in Chromium @slow', function () {
  this.timeout(60_000);
  needs('chromium');
  afterEach(stopProcesses);

  it('ends equal in two tabs that edit at once, one partly offline, through a kill of the node', async () => {
    const DATA = temporaryFolder();
    const server = await startExample({ PORT: '0', DATA });
    const proxy = await startProxy(server);
    const browser = await launchBrowser();
    afterTest(() => browser.close());
    const [ada, bob] = await Promise.all([openTab(browser, server.url), openTab(browser, proxy.url)]);
    const batch = (prefix) => range(3).map((n) => `${prefix} ${n}`);

    await Promise.all([ada.add('Buy milk', 'Old news', MARKUP), bob.add('Fix the gate', 'Call Eve')]);
    await until(async () => (await ada.tasks()).length === 5 && (await bob.tasks()).length === 5);

    proxy.silence('down');
    await bob.add('Stored but unconfirmed');
    await ada.row('Stored but unconfirmed').waitFor();
    proxy.refuse();
    await bob.shows('Offline, 1 to save');
    await Promise.all([
      ada.row('Old news').getByLabel('Remove').click(),
      bob.row('Old news').getByLabel('Done').check(),
    ]);
    await Promise.all([
      ada.row('Buy milk').getByLabel('Done').check(),
      bob.row('Buy milk').getByLabel('Task').fill('Buy oat milk'),
    ]);
    await bob.add(...batch('Offline'));

    await ada.add(...batch('Before'));
    await Promise.all([ada.add(...batch('During')), server.stop('SIGKILL')]);
    await ada.shows('Offline');
    await startExample({ PORT: new URL(server.url).port, DATA });
    proxy.restore();
    await Promise.all([ada.add('After'), bob.add('Afterwards')]);
    await Promise.all([ada.shows('Saved'), bob.shows('Saved')]);

    const fresh = await openTab(browser, server.url);
    const stored = await fresh.tasks();
    const expected = [
      '✓Buy oat milk',
      MARKUP,
      'Fix the gate',
      'Call Eve',
      'Stored but unconfirmed',
      'After',
      'Afterwards',
    ];
    assert.deepEqual(stored.toSorted(), [...expected, ...['Offline', 'Before', 'During'].flatMap(batch)].toSorted());
    for (const tab of [ada, bob, fresh]) {
      await becomes(tab.tasks, stored);
      assert.deepEqual([tab.errors, await tab.page.locator('img').count()], [[], 0]);
    }
  });

  describe('on a phone', () => {
    const PHONE = { viewport: { width: 390, height: 700 } };
    let browser, env, server, proxy, ada, bob;
    before(async () => (browser = await launchBrowser()));
    after(() => browser?.close());
    beforeEach(async () => {
      env = { PORT: '0', DATA: temporaryFolder() };
      server = await startExample(env);
      proxy = await startProxy(server);
      [ada, bob] = await Promise.all([openTab(browser, server.url, PHONE), openTab(browser, proxy.url, PHONE)]);
      afterTest(() => Promise.all([ada.page.close(), bob.page.close()]));
      await ada.add('One', 'Two', 'Three');
      await becomes(bob.tasks, ['One', 'Two', 'Three']);
    });

    it('keeps the list and its edits through a reload without a server, and fits the screen', async () => {
      await ada.page.evaluate(() => navigator.serviceWorker.ready);
      await server.stop('SIGKILL');
      await ada.shows('Offline');
      await ada.add('Four');
      await ada.row('One').getByLabel('Done').check();
      // The page asks before it is left, until the store has the edits.
      await ada.page.waitForFunction(() => dispatchEvent(new Event('beforeunload', { cancelable: true })));
      await ada.page.reload();
      await ada.shows('Offline, 2 to save');
      await becomes(ada.tasks, ['✓One', 'Two', 'Three', 'Four']);
      assert.equal(await ada.page.evaluate(() => document.documentElement.scrollWidth), 390);

      await startExample({ ...env, PORT: new URL(server.url).port });
      await ada.shows('Saved');
      for (const tab of [ada, bob]) await becomes(tab.tasks, ['✓One', 'Two', 'Three', 'Four']);
      assert.deepEqual(ada.errors, []);
    });

    it('does not clear a task that another tab has unticked meanwhile, and deletes one task on a double click', async () => {
      for (const text of ['One', 'Two']) await ada.row(text).getByLabel('Done').check();
      await becomes(bob.tasks, ['✓One', '✓Two', 'Three']);
      proxy.refuse();
      await bob.shows('Offline');
      await ada.row('One').getByLabel('Done').uncheck();
      await ada.shows('Saved');
      await bob.page.click('#clear');
      proxy.restore();
      await bob.page.locator('#problem', { hasText: 'undone' }).waitFor();
      for (const tab of [ada, bob]) await becomes(tab.tasks, ['One', 'Three']);

      await ada.row('One').getByLabel('Remove').dblclick();
      assert.deepEqual(await ada.tasks(), ['Three']);
    });

    it('keeps the text that is being typed when another tab changes or removes the task', async () => {
      await bob.row('Two').getByLabel('Task').fill('Two, by B');
      await ada.row('Two').getByLabel('Task').fill('Two, by Ada');
      await ada.page.keyboard.press('Enter');
      await ada.row('One').getByLabel('Remove').click();
      await becomes(bob.tasks, ['Two, by B', 'Three']);
      await bob.page.keyboard.type('ob');
      await bob.page.keyboard.press('Enter');
      await becomes(ada.tasks, ['Two, by Bob', 'Three']);

      await bob.row('Three').getByLabel('Task').fill('Three and more');
      await ada.row('Three').getByLabel('Remove').click();
      await becomes(() => bob.page.inputValue('#add input'), 'Three and more');
      assert.deepEqual(bob.errors, []);
    });
  });
});
