import assert from 'node:assert/strict';
import { json } from 'node:stream/consumers';
import { launchBrowser } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';

export const HOSTILE = '<img src=x onerror=alert(1)>';
/** Only a failing test waits this long. The longest wait of a passing one is for a probe's backoff and grace. */
const DEADLINE_MS = 25_000;

/**
 * Call first in a `describe`, whose tests then share one browser. A test fails if it leaves anything in `faults`: errors,
 * breaches of the content policy, and requests to anywhere but the node, on any of its pages.
 */
export function useDashboard() {
  needs('chromium');
  let browser;
  const faults = [];

  before(async () => (browser = await launchBrowser()));
  after(() => browser?.close());
  afterEach(() => assert.deepEqual(faults.splice(0), []));

  async function open(node, path = '/dashboard', options) {
    const url = new URL(path, node.url.replace(/^ws/, 'http'));
    const page = await browser.newPage(options);
    afterTest(() => page.close());
    page.setDefaultTimeout(DEADLINE_MS);
    for (const event of ['request', 'websocket']) {
      page.on(event, (request) => new URL(request.url()).host === url.host || faults.push(request.url()));
    }
    page.on('pageerror', (error) => faults.push(error.stack));
    await page.exposeFunction('reportFault', (fault) => faults.push(fault));
    await page.addInitScript(() =>
      addEventListener('securitypolicyviolation', (event) => window.reportFault(event.violatedDirective)),
    );
    await page.goto(url.href);
    return page;
  }

  return { open, faults };
}

export const card = (page, name) => page.getByRole('region', { name });
export const rows = (page, name) => card(page, name).locator('tbody tr');
export const button = (page, name) => page.getByRole('button', { name, exact: true });
export const field = (page, label) => page.getByLabel(label, { exact: true });
export const shows = (page, text) => page.getByText(text).first().waitFor();
export const counts = (locator, count) => until(async () => (await locator.count()) === count, DEADLINE_MS);

/** Presses Save JSON, which waits for the run's outcome, and resolves with the file's content. */
export async function saved(page) {
  const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Save JSON').click()]);
  return json(await download.createReadStream());
}
