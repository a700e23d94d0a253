import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { byName } from '../access/support.js';
import { spawnProbe } from '../probe/support.js';
import { afterTest } from '../support/cleanup.js';
import { connect, createNode, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { button, card, counts, field, HOSTILE, rows, saved, shows, useDashboard } from './support.js';

describe('the dashboard, in Chromium @slow', function () {
  this.timeout(60_000);
  const { open, faults } = useDashboard();

  it('configures, charts, saves and stops a run, which a second page follows', async () => {
    const node = await startNode();
    const page = await open(node);
    await Promise.all(['a', 'b', 'c'].map((name) => spawnProbe(node, '--name', name)));
    await counts(rows(page, 'Probes'), 3);
    const second = await open(node);

    await button(page, 'fx').click();
    await shows(page, '300 prices at 1,000 events a second');
    await field(page, 'Messages/s').fill('fast');
    await page
      .getByRole('alert')
      .getByText('Messages/s must be a whole number from 1 to 5000000, not "fast"')
      .waitFor();
    assert.ok(await button(page, 'Start').isDisabled());
    await field(page, 'Messages/s').fill('50');
    await field(page, 'Connections').fill('1');
    await button(page, 'c').click();
    await card(page, 'Settings').locator('option:checked', { hasText: /^c$/ }).waitFor({ state: 'attached' });
    await field(page, 'Connections').fill('2');
    await field(page, 'Seconds').fill('2');
    await button(page, 'Start').click();

    await card(page, 'Latency')
      .getByText(/p99 [\d.]+ [mµ]?s/)
      .waitFor();
    const { state, summary, series, probes } = await saved(page);
    // A provider that has no core as the run ends leaves out its last messages, and the page must then say so.
    const { sent } = summary;
    assert.ok((await page.getByText('a: Could not keep the rate').isVisible()) ? sent < 100 : sent === 100, `${sent}`);
    assert.deepEqual([state, summary.delivered, summary.lost], ['finished', 3 * sent, 0]);
    await shows(second.getByRole('group', { name: 'Delivered per second' }), `${3 * sent} in all`);
    assert.equal(await field(second, 'Seconds').inputValue(), '2');
    assert.ok(summary.latencyMs.p50 > 0 && summary.latencyMs.p99 > summary.latencyMs.p50);
    assert.ok(series.some((point) => [1, 2].includes(point.second) && point.delivered > point.sent));
    assert.deepEqual(probes.map(({ name, total }) => `${name} ${total.messages}`).toSorted(), [
      `a ${sent}`,
      `b ${sent}`,
      `c ${2 * sent}`,
    ]);
    const isDrawn = await card(page, 'Throughput')
      .locator('canvas')
      .evaluate((canvas) => {
        const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        return new Uint32Array(data.buffer).some((pixel) => (pixel & 0xff) < 30 && pixel >>> 24 > 200);
      });
    assert.ok(isDrawn);

    await field(page, 'Seconds').fill('30');
    await button(page, 'Start').click();
    await counts(rows(second, 'Probes').getByText('Running'), 3);
    await button(second, 'Stop').click();
    await counts(rows(page, 'Probes').getByText('Stopped'), 3);

    await field(page, 'Topic prefix').fill('load');
    await field(page, 'Target node').fill((await startNode({ auth: byName })).url);
    await button(page, 'Start').click();
    // The first probe to be refused ends the run, and the others may be stopped before they are.
    await shows(page.getByRole('alert'), /[abc]: The credentials were refused/);
  });

  it('shows probes come and go, and clears up after one that was killed', async () => {
    const node = await startNode();
    const page = await open(node);
    await shows(page, `millrace probe --control ${node.url}`);
    const [polite, killed] = await Promise.all([spawnProbe(node), spawnProbe(node, '--name', HOSTILE)]);
    await counts(rows(page, 'Probes'), 2);
    await button(page, HOSTILE).waitFor();

    await polite.stop();
    await counts(rows(page, 'Probes'), 1);
    await killed.stop('SIGKILL');
    await shows(page, 'No probes are connected');
    const backend = node.client();
    await until(async () => (await backend.records.list('$admin/**')).length === 0);
  });

  it('browses records and events, and shows their names and values as text', async () => {
    const node = await startNode();
    const client = await connect(node);
    await Promise.all(Array.from({ length: 150 }, (_, index) => client.records.set(`docs/${index}`, index)));
    await Promise.all(['docs-old', `site/${HOSTILE}`].map((name) => client.records.set(name, { html: HOSTILE })));
    const page = await open(node, '/dashboard#explorer');

    await button(page, 'docs').click();
    await counts(card(page, 'Topics').locator('ul ul').getByText('record'), 100);
    const fifth = card(page, 'Topics').locator('ul ul li').nth(4);
    assert.match(await fifth.innerText(), /^101\s/);
    await button(page, 'Show more').click();
    await counts(card(page, 'Topics').getByText('record'), 151);
    await until(async () => /^4\s/.test(await fifth.innerText()));
    await button(page, 'site').click();
    await button(page, `${HOSTILE} record`).click();
    await card(page, 'Record').getByText(`"html": "${HOSTILE}"`).waitFor();
    await client.records.set(`site/${HOSTILE}`, [2n ** 60n, Uint8Array.of(1, 255)]);
    await card(page, 'Record')
      .getByText(/1152921504606846976n.*2 bytes: 01 ff/s)
      .waitFor();

    await field(page, 'Name or selector').fill('chat//7');
    await button(page, 'Go').click();
    await shows(page, 'has an empty segment');
    await field(page, 'Name or selector').fill('chat/*');
    await button(page, 'Go').click();
    await Promise.all([shows(page, 'Nothing here yet'), shows(page, 'Waiting for events')]);
    client.events.emit('chat/7', HOSTILE);
    await Promise.all([card(page, 'Events').getByText(HOSTILE).waitFor(), button(page, '7 events').waitFor()]);
    assert.equal(await page.locator('main img').count(), 0);

    for (let count = 0; count < 2000; count++) client.events.emit('chat/7', count);
    await shows(page, 'sampled');
    assert.equal(await card(page, 'Events').getByRole('listitem').count(), 100);
  });

  it('follows records as they are created and deleted, with the explorer open', async () => {
    const node = await startNode();
    const { records, events } = await connect(node);
    await records.set('docs/old', 1);
    const page = await open(node, '/dashboard#explorer');
    const lists = (...names) =>
      until(async () => (await card(page, 'Topics').locator('bdi').allTextContents()).join() === names.join());

    await button(page, 'docs').click();
    await lists('docs', 'old');
    await Promise.all([records.delete('docs/old'), records.set('docs/new', 1), records.set('users/ada/name', 1)]);
    await lists('docs', 'new', 'users');
    await button(page, 'users').click();
    events.emit('users/joined', 1);
    await lists('docs', 'new', 'users', 'ada', 'joined');
    await Promise.all([records.delete('docs/new'), records.delete('users/ada/name')]);
    await lists('users', 'joined');
  });

  it('filters, sorts and pages the records of a folder, live', async () => {
    const node = await startNode();
    const { records } = await connect(node);
    await Promise.all(Array.from({ length: 50 }, (_, n) => records.set(`docs/${n}`, { n, html: HOSTILE })));
    const page = await open(node, '/dashboard#explorer');
    const first = (name) => rows(page, 'Matching records').first().getByRole('button', { name, exact: true });

    await button(page, 'docs').click();
    await shows(page, '1–20 of 50');
    await field(page, 'Filter').fill('{"n": {"$like": 1}}');
    await button(page, 'Query').click();
    await shows(page, '"$like" on "n" is not one of');
    await field(page, 'Filter').fill('{"n": {"$gte": 25}}');
    await field(page, 'Sort by').fill('n');
    await field(page, 'Direction').selectOption('desc');
    await button(page, 'Query').click();
    await first('docs/49').waitFor();
    await button(page, 'Next').click();
    await Promise.all([shows(page, '21–25 of 25'), first('docs/29').waitFor()]);
    await records.delete('docs/49');
    await first('docs/28').click();
    await card(page, 'Record').getByText('"n": 28').waitFor();
    assert.equal(await page.locator('main img').count(), 0);
  });

  it('lets in admins only, for as long as they are', async () => {
    const admins = new Set(['root']);
    const node = await startNode({
      auth: ({ token }) => (token === 'forged' ? null : byName({ token })),
      admin: ({ user }) => admins.has(user.id),
    });
    const page = await open(node);
    const logIn = async (token) => {
      await field(page, 'Token').fill(token);
      await button(page, 'Log in').click();
    };

    await logIn('forged');
    await shows(page, 'The credentials were refused');
    await logIn(HOSTILE);
    await shows(page, `${HOSTILE} is not an admin`);
    await logIn(' root ');
    await button(page, 'Log out').click();
    await logIn('root');
    await shows(page, 'No probes are connected');
    await page.reload();
    await shows(page, 'No probes are connected');

    admins.clear();
    await node.reauthorize('root');
    await shows(page, 'root is not an admin');
    assert.equal(await page.getByRole('link').count(), 0);
  });

  it('says when it is disconnected, and recovers', async () => {
    const proxy = await startProxy(await startNode());
    const page = await open(proxy, '/dashboard#cluster');
    await shows(page, 'Standalone');
    proxy.refuse();
    await shows(page, 'The connection to the node is lost');
    proxy.restore();
    await page.getByText('Connected', { exact: true }).waitFor();
  });

  it('works below the path of an attached node, in the dark and in the light', async () => {
    const http = createServer((_request, response) => response.writeHead(404).end());
    afterTest(() => http.close().closeAllConnections());
    await createNode().attach(http, { path: '/live' });
    await once(http.listen(0, '127.0.0.1'), 'listening');
    const url = `ws://127.0.0.1:${http.address().port}`;
    const page = await open({ url }, '/live/dashboard/', { colorScheme: 'dark' });
    await shows(page, `millrace probe --control ${url}/live`);

    const scheme = () => page.evaluate(() => getComputedStyle(document.body).colorScheme);
    assert.equal(await scheme(), 'dark');
    await button(page, 'Use the light theme').click();
    await page.reload();
    assert.equal(await scheme(), 'light');
    await assert.rejects(
      page.evaluate((markup) => (document.body.innerHTML = markup), HOSTILE),
      /TrustedHTML/,
    );
    await until(() => faults.pop());
  });

  it('shows who is busy as text, and disconnects, bans and unbans', async () => {
    const node = await startNode({ auth: byName, admin: ({ user }) => user.id === 'root' });
    const client = await connect(node, { token: HOSTILE });
    const timer = setInterval(() => client.status === 'open' && client.events.emit(HOSTILE, 1), 20);
    afterTest(() => clearInterval(timer));
    const page = await open(node, '/dashboard#activity');
    await page.locator('input').fill('root');
    await page.keyboard.press('Enter');
    await shows(card(page, 'Busiest names'), HOSTILE);
    await button(card(page, 'Connections that send most'), HOSTILE).click();
    await shows(card(page, 'User'), '1 connection');

    await button(page, 'Disconnect').click();
    await shows(card(page, 'User'), 'The user was disconnected by the application');
    assert.equal(client.status, 'closed');
    await field(page, 'Length of the ban').selectOption('For a day');
    await button(page, 'Ban').dblclick({ delay: 200 });
    await shows(card(page, 'Bans'), HOSTILE);
    const [ban] = await node.bans();
    assert.deepEqual([ban.user, ban.until - ban.since], [HOSTILE, 86_400_000]);
    await button(page, 'Unban').click();
    await shows(page, 'Nobody is banned');

    await field(page, 'User id').fill('root');
    await button(page, 'Look up').click();
    await card(page, 'User').getByText('You', { exact: true }).waitFor();
    assert.ok(await button(page, 'Ban').isDisabled());
    assert.equal(await page.locator('main img').count(), 0);
  });

  describe('on a cluster', () => {
    needs('redis-server');

    it("shows each node's statistics while it runs, and a probe on another node", async () => {
      const redis = await startRedis();
      afterTest(() => redis.stop());
      const [near, far] = await Promise.all([1, 2].map(() => startNode({ redis: redis.url })));
      const page = await open(near);
      await Promise.all([connect(far), spawnProbe(far)]);
      await counts(rows(page, 'Probes'), 1);

      await page.getByRole('link', { name: 'Cluster' }).click();
      const connections = async () =>
        (await rows(page, 'Nodes').locator('td:nth-child(4)').allTextContents()).toSorted();
      await until(async () => (await connections()).join() === '1,2');
      await far.close();
      await counts(rows(page, 'Nodes'), 1);
    });
  });
});
