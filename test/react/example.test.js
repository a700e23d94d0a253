import { join } from 'node:path';
import { root } from '../../scripts/support/shell.js';
import { becomes } from '../records/support.js';
import { launchBrowser } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { connect } from '../support/nodes.js';
import { freePort, stopProcesses, TestProcess } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { openTab } from './support.js';

const MARKUP = '<b>Ada</b>';
const textsOf = (tab, selector) => () => tab.locator(selector).allTextContents();

async function startVite(env) {
  const server = new TestProcess(process.execPath, [join(root, 'examples/react/server.js')], { env });
  const [url] = await server.waitFor('stdout', /http:\S+\//);
  return { server, url };
}

describe('the React example @slow', function () {
  this.timeout(60_000);
  needs('chromium');
  let browser;
  before(async () => (browser = await launchBrowser()));
  after(() => browser?.close());
  afterEach(stopProcesses);

  it('shares votes, voters and cheers between two tabs that Vite serves', async () => {
    const { url } = await startVite({ PORT: String(await freePort()), DATA: temporaryFolder() });
    const tabs = [await openTab(browser), await openTab(browser)];
    const [ada, guest] = tabs;
    for (const tab of tabs) {
      await tab.goto(url);
      await tab.locator('#voters li').first().waitFor();
    }

    await ada.getByLabel('Name').fill(MARKUP);
    await becomes(textsOf(guest, '#voters li'), [MARKUP, 'Guest']);
    await Promise.all(tabs.map((tab) => tab.getByText('Ramen').click()));
    await ada.getByText('Cheer').click();
    for (const tab of tabs) {
      await becomes(textsOf(tab, '#votes button'), ['Pizza: 0', 'Ramen: 2', 'Salad: 0']);
      await becomes(textsOf(tab, '#cheers'), [MARKUP]);
    }

    await ada.getByLabel('Poll').selectOption('indent');
    await becomes(textsOf(ada, '#votes button'), ['Tabs: 0', 'Spaces: 0']);
    await becomes(textsOf(guest, '#voters li'), ['Guest']);
  });

  it('keeps the votes when Vite starts again and reloads the page', async () => {
    const env = { PORT: String(await freePort()), DATA: temporaryFolder() };
    const { server, url } = await startVite(env);
    const tab = await browser.newPage();
    afterTest(() => tab.close());
    await tab.goto(url);
    await tab.getByText('Pizza').click();
    const reader = await connect(`${url}millrace`);
    await until(() => reader.records.get('polls/lunch'));

    await server.stop('SIGKILL');
    await tab.locator('#status', { hasText: 'reconnecting' }).waitFor();
    await tab.getByText('Ramen').click();
    await Promise.all([tab.waitForEvent('load'), startVite(env)]);
    await becomes(textsOf(tab, '#votes button'), ['Pizza: 1', 'Ramen: 1', 'Salad: 0']);
  });
});
