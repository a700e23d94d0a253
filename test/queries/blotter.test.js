import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { outcomeOf } from '../access/support.js';
import { launchBrowser } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { connect } from '../support/nodes.js';
import { stopProcesses, TestProcess } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';

const SERVER = fileURLToPath(new URL('../../examples/blotter/server.js', import.meta.url));
const ORDERS = 3000;

async function openTab(browser, url, user) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 600 } });
  const errors = [];
  page.on('pageerror', (error) => errors.push(error));
  await page.goto(`${url}?user=${user}`);
  const shows = (id, text) => page.locator(id, { hasText: text }).waitFor();
  /** The rows that are drawn, in their order. */
  const rows = () =>
    page.$$eval('[role=rowgroup] > div', (lines) =>
      lines
        .map((line) => {
          const cells = [...line.querySelectorAll('div')].map((cell) => [cell.dataset.path || 'id', cell.textContent]);
          return { ...Object.fromEntries(cells), index: line.ariaRowIndex - 2 };
        })
        .sort((a, b) => a.index - b.index),
    );
  const showsRows = (condition) => until(async () => rows().then((all) => all.length > 0 && condition(all) && all));
  await shows('#status', 'Live');
  return { page, errors, shows, showsRows };
}

const descends = (numbers) => numbers.every((number, index) => index === 0 || numbers[index - 1] >= number);

describe('the blotter in Chromium @slow', function () {
  this.timeout(90_000);
  needs('chromium');
  afterEach(stopProcesses);

  async function start(RATE) {
    const server = new TestProcess(process.execPath, [SERVER], { env: { PORT: '0', ORDERS: `${ORDERS}`, RATE } });
    const [[url], browser] = await Promise.all([server.waitFor('stdout', /http:\S+\//), launchBrowser()]);
    afterTest(() => browser.close());
    return { url, browser };
  }

  it('sorts, filters and scrolls to the end while cells flash, and says when it is stale', async () => {
    const { url, browser } = await start('300');
    const proxy = await startProxy(url);
    const { page, errors, shows, showsRows } = await openTab(browser, proxy.url, 'risk');
    await shows('#count', '3,000');
    await page.waitForFunction(() => document.getAnimations().length > 0);

    await page.getByRole('button', { name: 'Price' }).click();
    await showsRows((rows) => rows[0].symbol === 'GOLD' && descends(rows.map(({ price }) => Number(price))));
    // A jump leaves the old rows in view until the new ones are there.
    const isFilledAfterJump = (grid, share) => {
      grid.scrollTop = share * grid.scrollHeight;
      const { left, top, bottom } = grid.getBoundingClientRect();
      return [top + 40, bottom - 30].every((y) => document.elementFromPoint(left + 20, y).role === 'cell');
    };
    for (const share of [0.7, 0.3, 1]) {
      assert.ok(await page.$eval('#grid', isFilledAfterJump, share), `${share}`);
      await showsRows((rows) => Math.abs(rows[0].index - share * ORDERS) < 100);
    }
    const last = await showsRows((rows) => rows.at(-1).index === ORDERS - 1);
    assert.ok(
      last.length < 100 && last.every(({ symbol }, at) => symbol === 'AUDUSD' && last[at].index === last[0].index + at),
    );

    await page.getByLabel('Symbol').fill('eur');
    await page.getByLabel('Side').selectOption('sell');
    await showsRows(
      (rows) => rows[0].index === 0 && rows.every((row) => row.symbol.startsWith('EUR') && row.side === 'sell'),
    );

    proxy.refuse();
    await shows('#status', 'Stale');
    await showsRows(() => true);
    proxy.restore();
    await shows('#status', /^Live/);
    assert.deepEqual(errors, []);
  });

  it('shows each login its desk, and a cancellation to all who may see the order', async () => {
    const { url, browser } = await start('0');
    const [ada, bo, risk] = await Promise.all(['ada', 'bo', 'risk'].map((user) => openTab(browser, url, user)));
    const [first] = await ada.showsRows((rows) => rows.every(({ desk }) => desk === 'FX'));
    await bo.showsRows((rows) => rows.every(({ desk }) => desk === 'Rates'));
    await risk.page.getByLabel('Status').selectOption('cancelled');
    await risk.shows('#count', /^0$/);

    await ada.page.locator('[aria-rowindex="2"]').getByRole('button', { name: 'Cancel' }).click();
    await risk.showsRows((rows) => rows.length === 1 && rows[0].id === first.id);
    for (const tab of [ada, risk]) await tab.shows('#cancellations', `${first.id} ${first.symbol} by ada`);
    assert.equal(await bo.page.locator('#cancellations li').count(), 0);

    const { records } = await connect(url.replace('http', 'ws'), { token: 'ada' });
    const [{ name }] = (await records.find('orders/*', { where: { status: 'new' } })).rows;
    const ofRates = (await bo.showsRows(() => true))[0].id;
    const set = (record, path, value) => outcomeOf(records.patch(record, [{ op: 'set', path, value }]));
    assert.deepEqual(
      [await set(name, 'price', 1), await set(`orders/${ofRates}`, 'status', 'cancelled')],
      ['DENIED', 'DENIED'],
    );
    assert.deepEqual([...ada.errors, ...bo.errors, ...risk.errors], []);
  });
});
