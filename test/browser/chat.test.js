import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { launchBrowser } from '../support/browser.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { connect } from '../support/nodes.js';
import { freePort, TestProcess } from '../support/processes.js';
import { needs } from '../support/system-tools.js';

const TEXTS = '#messages li > bdi';
const PHONE = { viewport: { width: 390, height: 700 }, isMobile: true };

describe('the chat example, in Chromium @slow', function () {
  this.timeout(30_000);
  needs('chromium');
  let browser, site, url, env;

  async function startSite() {
    const server = fileURLToPath(new URL('../../examples/chat/server.js', import.meta.url));
    site = new TestProcess(process.execPath, [server], { env });
    [url] = await site.waitFor('stdout', /http:\S+/);
  }

  before(async () => (browser = await launchBrowser()));
  after(() => browser?.close());
  beforeEach(async () => {
    env = { PORT: String(await freePort()), DATA: temporaryFolder() };
    afterTest(() => site.stop('SIGKILL'));
    await startSite();
  });

  async function openLogin(name, options) {
    const page = await browser.newPage(options);
    afterTest(() => page.close());
    await page.goto(url);
    await page.getByLabel('Your name').fill(name);
    return page;
  }

  async function logIn(name, options) {
    const page = await openLogin(name, options);
    await page.getByRole('button', { name: 'Log in' }).click();
    return page;
  }

  /** Waits until the elements that `selector` finds hold exactly `texts`, in any order. */
  function shows(page, selector, texts) {
    return page.waitForFunction(
      ([where, wanted]) =>
        [...document.querySelectorAll(where)]
          .map((item) => item.textContent)
          .sort()
          .join('|') === wanted,
      [selector, texts.toSorted().join('|')],
    );
  }

  async function say(page, text) {
    await page.getByLabel('Message').fill(text);
    await page.getByRole('button', { name: 'Send' }).click();
  }

  it('shows who is in a room, who types and who said what, as text', async () => {
    const [ada, bob] = await Promise.all([logIn('ada'), logIn('bob'), logIn('ada')]);
    await Promise.all([shows(ada, '#members li', ['ada', 'bob']), shows(bob, '#members li', ['ada', 'bob'])]);

    await bob.getByLabel('Message').fill('h');
    await shows(ada, '#members .typing', ['bob']);
    await say(bob, '<img src=x> hello');
    await shows(ada, '#messages bdi', ['bob', '<img src=x> hello']);
    await shows(ada, '#members .typing', []);
    assert.equal(await ada.locator('#messages img').count(), 0);

    await bob.getByRole('button', { name: 'random' }).click();
    await Promise.all([shows(ada, '#members li', ['ada']), shows(bob, '#members li', ['bob'])]);
    await say(bob, 'elsewhere');
    await shows(bob, '#messages bdi', ['bob', 'elsewhere']);
    await say(ada, 'still here');
    await shows(ada, TEXTS, ['<img src=x> hello', 'still here']);
  });

  it('keeps the staff room from all but the admin, also outside the page', async () => {
    const [admin, eve] = await Promise.all([logIn('admin'), logIn('eve')]);
    await shows(admin, '#rooms button', ['general', 'random', 'staff']);
    await shows(eve, '#rooms .locked', ['staff']);
    await eve.getByRole('button', { name: 'staff' }).click();
    await shows(eve, '#notice', ['You may not enter the room “staff”.']);
    assert.equal(await eve.getByLabel('Message').isVisible(), false);
    await eve.getByRole('button', { name: 'general' }).click();
    await shows(eve, '#notice', ['']);

    const codes = await eve.evaluate(async () => {
      const { createClient } = await import('/live/client.js');
      const token = await (await fetch('/token?name=eve', { method: 'POST' })).text();
      const client = createClient(`${location.origin}/live`, { token });
      const attempts = [
        client.events.subscribe('chat/staff', () => {}).ready,
        client.events.subscribe('chat/*', () => {}).ready,
        client.events.emit('chat/staff', 'hi', { confirm: true }),
        client.presence.join('chat/staff').ready,
      ];
      return (await Promise.allSettled(attempts)).map(({ reason }) => reason?.code);
    });
    assert.deepEqual(codes, ['DENIED', 'DENIED', 'DENIED', 'DENIED']);

    await shows(admin, '#members li', ['admin', 'eve']);
    await eve.getByRole('button', { name: 'Log out' }).click();
    await shows(admin, '#members li', ['admin']);
  });

  it('says why a login failed until that is over, and takes names in any script', async () => {
    const page = await logIn('<b>');
    await page.getByRole('alert').getByText('A name is up to 24').waitFor();
    assert.equal(await page.locator('#chat').isVisible(), false);
    await page.getByLabel('Your name').fill('प्रिया');
    await shows(page, '#error', ['']);
    for (const name of ['น้ำ', '山田　太郎', 'علی\u200cرضا', 'O’Brien']) {
      assert.equal(
        (await fetch(`${url}/token?${new URLSearchParams({ name })}`, { method: 'POST' })).status,
        200,
        name,
      );
    }

    await site.stop('SIGKILL');
    await page.getByRole('button', { name: 'Log in' }).click();
    await page.getByRole('alert').getByText('The server cannot be reached').waitFor();
    await startSite();
    await page.getByRole('button', { name: 'Log in' }).click();
    await shows(page, '#members li', ['प्रिया']);
  });

  it('shows each message once after a double click on the login, and across a restart', async () => {
    const page = await openLogin('ada');
    await page.getByRole('button', { name: 'Log in' }).dblclick();
    await say(page, 'before');
    await shows(page, TEXTS, ['before']);

    // A stopped process takes the message in and never answers.
    site.child.kill('SIGSTOP');
    await say(page, 'unanswered');
    await site.stop('SIGKILL');
    await shows(page, '#status', ['Reconnecting…']);
    await say(page, 'meanwhile');
    await shows(page, '#outbox li', ['unansweredSending…', 'meanwhileSending…']);
    await startSite();
    await shows(page, '#outbox li', []);
    await shows(page, TEXTS, ['before', 'unanswered', 'meanwhile']);
    await shows(page, '#status, #notice', ['', '']);
  });

  it("replays the last messages and scrolls back to the first, on a phone, keeping the reader's place", async () => {
    const token = await (await fetch(`${url}/token?name=bob`, { method: 'POST' })).text();
    const bob = await connect(`${url}/live`, { token });
    const texts = Array.from({ length: 120 }, (_, index) => `${index} ${'long'.repeat(index % 20)}`);
    await Promise.all(texts.map((text) => bob.events.emit('chat/general', text, { confirm: true })));

    const page = await logIn('ada', PHONE);
    const isInView = (text) =>
      page.getByText(text, { exact: true }).evaluate((line) => {
        const [box, log] = [line, document.getElementById('log')].map((each) => each.getBoundingClientRect());
        return box.bottom > log.top && box.top < log.bottom;
      });
    await shows(page, TEXTS, texts.slice(70));
    assert.ok(await isInView(texts[119]));
    for (const [top, first] of [
      [70, 20],
      [20, 0],
    ]) {
      await page.locator('#earlier').waitFor();
      await page.locator('#log').evaluate((log) => (log.scrollTop = 0));
      await shows(page, TEXTS, texts.slice(first));
      assert.ok(await isInView(texts[top]));
    }
    assert.equal(await page.locator('#earlier').isVisible(), false);
    bob.events.emit('chat/general', 'new');
    await shows(page, TEXTS, [...texts, 'new']);
    assert.deepEqual(await page.locator(TEXTS).allTextContents(), [...texts, 'new']);
    assert.ok(await isInView(texts[20]));

    const [log, send] = await Promise.all(['#log', '#compose button'].map((each) => page.locator(each).boundingBox()));
    assert.ok(log.width > 340 && log.height > 400);
    assert.ok(send.x + send.width <= 390 && send.y + send.height <= 700);
    assert.equal(await page.evaluate('document.documentElement.scrollWidth'), 390);
  });
});
