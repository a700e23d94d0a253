// A load test's figures must be true, above all when something fails.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { SignJWT } from 'jose';
import { RELEASED_FOLDER } from '../../scripts/support/released.js';
import { root } from '../../scripts/support/shell.js';
import { spawnProbe, spawnProbeWith } from '../probe/support.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { current, needsReleased } from '../support/released.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { button, card, counts, field, HOSTILE, rows, saved, shows, useDashboard } from './support.js';

/** Longer than any test, so that only what the test does can end the run. */
const ENDLESS = 600;

const runBar = (page) => page.getByRole('group', { name: 'Run', exact: true });
const tile = (page, name) => page.getByRole('group', { name, exact: true });
const figure = (page, name) => tile(page, name).locator('strong').innerText();
const notices = (page) => page.locator('main > .notice').allInnerTexts();
const rowOf = (page, name) => rows(page, 'Probes').filter({ has: button(page, name) });
const statesIn = ({ probes }) => probes.map(({ state }) => state);

/** Waits until the page shows the run with that number in that state. */
function reaches(page, number, state) {
  const chosen = page.locator('option:checked', { hasText: `Run ${number} ` });
  return runBar(page).filter({ has: chosen }).getByText(state, { exact: true }).waitFor();
}

async function start(page, seconds) {
  await field(page, 'Seconds').fill(String(seconds));
  await button(page, 'Start').click();
}

/** Waits until every probe has reported a second of load. */
const isLoaded = (page, probes = 2) =>
  counts(rows(page, 'Probes').locator('td:nth-child(5)', { hasText: /^[1-9]/ }), probes);

describe("the dashboard's runs, in Chromium @slow", function () {
  this.timeout(90_000);
  const { open } = useDashboard();

  /** Opens the dashboard, with a provider of 50 messages a second and subscribers, in the order of their names. */
  async function setUp(node, { names = ['a', 'b'], spawn = (name) => spawnProbe(node, '--name', name), logIn } = {}) {
    const [page, ...probes] = await Promise.all([open(node), ...names.map(spawn)]);
    await logIn?.(page);
    await counts(rows(page, 'Probes'), names.length);
    await button(page, 'sweep').click();
    await shows(page, '10,000 writes of 134 bytes');
    await field(page, 'Kind').selectOption('event');
    await field(page, 'Messages/s').fill('50');
    await shows(page, '50/s of 134 B');
    return [page, ...probes];
  }

  it('keeps a finished run as it was through edits and a restart, and warns of settings that do not match', async () => {
    const data = temporaryFolder();
    const node = await startNode({ data });
    const [page] = await setUp(node);
    await field(page, 'Seconds').fill('1');
    await button(page, 'Start').dblclick();
    await reaches(page, 1, 'Finished');
    const first = await saved(page);
    assert.deepEqual([first.summary.delivered, first.summary.lost], [first.summary.sent, 0]);
    const shown = async () => [await page.locator('.tiles').innerText(), await notices(page), await saved(page)];
    const before = await shown();

    await field(page, 'Messages/s').fill('70');
    await button(page, 'b').click();
    await card(page, 'Settings').locator('option:checked', { hasText: /^b$/ }).waitFor({ state: 'attached' });
    await field(page, 'Kind').selectOption('record');
    const mismatch = 'b: Subscribes to records under load/, but the providers send events under load/';
    await shows(card(page, 'Settings'), mismatch);
    await page.reload();
    await reaches(page, 1, 'Finished');
    assert.deepEqual(await shown(), before);

    await start(page, 1);
    await reaches(page, 2, 'Finished');
    assert.ok((await notices(page)).some((notice) => notice.startsWith(mismatch)));
    assert.equal(await figure(page, 'Lost'), 'Unknown');

    await page.close();
    await node.close({ drainMs: 0 });
    const restarted = await startNode({ data });
    await restarted.client().records.set('$admin/runs/3', { members: HOSTILE });
    const later = await open(restarted);
    await reaches(later, 2, 'Finished');
    await field(later, 'Run to show').selectOption('1');
    await reaches(later, 1, 'Finished');
    assert.deepEqual(await saved(later), first);
  });

  it('calls a run failed when its node restarts, also after a reload, and keeps the settings', async () => {
    const node = await current.spawnNode(['--port', '0', '--memory']);
    const [page] = await setUp(node);
    await start(page, ENDLESS);
    await isLoaded(page);
    await shows(card(page, 'Throughput'), /Sent\/s \d/);
    await node.stop('SIGKILL');
    await Promise.all([shows(page, 'The connection to the node is lost'), reaches(page, 1, 'Unknown')]);
    assert.equal(await figure(page, 'Lost'), '–');
    await startNode({ port: Number(new URL(node.url).port) });

    await reaches(page, 1, 'Failed');
    await counts(rows(page, 'Probes').getByText('Failed'), 2);
    const result = await saved(page);
    assert.deepEqual([statesIn(result), result.summary.lost], [['failed', 'failed'], null]);
    assert.ok(result.summary.delivered > 0 && result.series.length > 0);
    for (const { problem } of result.probes) assert.match(problem, /lost its control node/);

    await page.reload();
    await reaches(page, 1, 'Failed');
    await shows(card(page, 'Probes'), '50/s of 134 B');
    assert.deepEqual([await saved(page), await figure(page, 'Lost')], [result, 'Unknown']);
  });

  it('does not know the loss when the node under test dies, and says that it died', async () => {
    const [node, target] = await Promise.all([startNode(), current.spawnNode(['--port', '0', '--memory'])]);
    // The proxy keeps its port, where the dead node's could go to another test's server.
    const proxy = await startProxy(target);
    const [page] = await setUp(node);
    await field(page, 'Target node').fill(proxy.url);
    await start(page, ENDLESS);
    await isLoaded(page);
    await target.stop('SIGKILL');

    await reaches(page, 1, 'Failed');
    await shows(page, /The node under test has been out of reach for 5 s: Could not connect to ws:/);
    assert.equal(await figure(page, 'Lost'), 'Unknown');
    const { summary, series } = await saved(page);
    assert.equal(summary.lost, null);
    assert.ok(series.some(({ sent }) => sent === 0));
  });

  it('says that its node is frozen, and blames the node and no probe for the run that fails', async () => {
    const [node, target] = await Promise.all([current.spawnNode(['--port', '0', '--memory']), startNode()]);
    const [page] = await setUp(node);
    await field(page, 'Target node').fill(target.url);
    await start(page, ENDLESS);
    await isLoaded(page);
    node.child.kill('SIGSTOP');
    await Promise.all([shows(page, 'The node does not answer'), reaches(page, 1, 'Unknown')]);
    await until(async () => (await target.connections()).length === 0);
    node.child.kill('SIGCONT');

    await reaches(page, 1, 'Failed');
    await shows(page, 'a, b: The probe lost its control node, and stopped its load. It did not confirm a report');
    assert.deepEqual([statesIn(await saved(page)), await figure(page, 'Lost')], [['failed', 'failed'], 'Unknown']);
  });

  it('goes on with a run after a reload, and has its result when no page was open', async () => {
    const [node, target] = await Promise.all([startNode(), startNode()]);
    const proxy = await startProxy(target);
    const [page, ...probes] = await setUp(node);
    await field(page, 'Target node').fill(proxy.url);
    proxy.stall();
    await start(page, ENDLESS);
    await counts(rows(page, 'Probes').getByText('Preparing'), 2);
    await page.reload();
    proxy.restore();
    await isLoaded(page);
    await page.reload();
    await reaches(page, 1, 'Running');
    await button(page, 'Stop').dblclick();
    await reaches(page, 1, 'Stopped');
    assert.deepEqual(statesIn(await saved(page)), ['stopped', 'stopped']);

    const { records } = node.client();
    await start(page, 2);
    for (const { id } of probes) {
      await until(async () => {
        const { reportTo, run } = (await records.get(`$admin/probes/${id}/settings`)).value;
        return reportTo === '$admin/runs/2' && run.phase === 'start';
      });
    }
    await page.close();
    await until(async () => Object.keys((await records.get('$admin/runs/2')).value.reports).length === 2);
    await Promise.all(probes.map((probe) => probe.stop()));
    const later = await open(node);
    await reaches(later, 2, 'Finished');
    const { summary } = await saved(later);
    assert.ok(summary.sent > 0);
    assert.deepEqual([summary.delivered, summary.lost], [summary.sent, 0]);
  });

  it('waits for no frozen probe, and starts one run when two pages press Start', async () => {
    const node = await startNode();
    const [page, , , frozen] = await setUp(node, { names: ['a', 'b', 'c'] });
    const second = await open(node);
    await counts(rows(second, 'Probes'), 3);
    await field(page, 'Seconds').fill(String(ENDLESS));
    await field(second, 'Seconds').fill(String(ENDLESS));
    const pressStart = (each) => button(each, 'Start').evaluate((element) => element.click());
    await Promise.all([page, second].map(pressStart));
    await isLoaded(second, 3);
    assert.deepEqual(await node.client().records.list('$admin/runs/*'), ['$admin/runs/1']);

    frozen.child.kill('SIGSTOP');
    await button(second, 'Stop').click();
    await reaches(page, 1, 'Stopped');
    await shows(page, 'c: The probe is connected, but has stopped answering');
    await shows(rowOf(page, 'c'), 'Not answering');
    assert.match(await figure(page, 'Delivered per second'), /^≥ \d/);
    assert.deepEqual(statesIn(await saved(page)), ['stopped', 'stopped', 'missing']);

    await start(page, 1);
    await reaches(second, 2, 'Finished');
    assert.deepEqual(statesIn(await saved(second)), ['finished', 'finished']);
    frozen.child.kill('SIGCONT');
    await shows(rowOf(page, 'c'), 'Idle');
  });

  it('leaves out a probe that joins a run, and names those that leave it', async () => {
    const node = await startNode();
    const [page, provider, , killed] = await setUp(node, { names: ['a', 'b', `c${HOSTILE}`] });
    await start(page, ENDLESS);
    await isLoaded(page, 3);
    await spawnProbe(node, '--name', 'late');
    await shows(rowOf(page, 'late'), 'Idle');
    await killed.stop('SIGKILL');
    await shows(page, `c${HOSTILE}: The probe has gone`);
    await reaches(page, 1, 'Running');

    await provider.stop();
    await reaches(page, 1, 'Failed');
    await shows(page, 'a: The probe was shut down');
    assert.deepEqual(statesIn(await saved(page)), ['stopped', 'stopped', 'missing']);
    assert.equal(await page.locator('main img').count(), 0);
  });

  it('asks for a new login when the token expires, and is then back in the run', async () => {
    const secret = 'a secret of at least thirty-two bytes';
    const sign = (expiry) =>
      new SignJWT({ sub: 'root', exp: expiry }).setProtectedHeader({ alg: 'HS256' }).sign(Buffer.from(secret));
    const inSeconds = (seconds) => Math.ceil(Date.now() / 1000) + seconds;
    const node = await startNode({ auth: { jwt: { secret } }, admin: () => true });
    const lasting = await sign(inSeconds(ENDLESS));
    const logIn = async (page, token = lasting) => {
      await field(page, 'Token').fill(token);
      await button(page, 'Log in').click();
    };
    const [page] = await setUp(node, { spawn: (name) => spawnProbe(node, '--name', name, '--token', lasting), logIn });
    await start(page, ENDLESS);
    await reaches(page, 1, 'Running');
    await button(page, 'Log out').click();
    await logIn(page, await sign(inSeconds(1)));
    await shows(page.getByRole('alert'), /expired/);
    await logIn(page);
    await button(page, 'Stop').click();
    await reaches(page, 1, 'Stopped');
    assert.deepEqual(await notices(page), []);
  });

  it('warns of clocks only when they disagree, and keeps only the latest 20 runs, whatever a page remembers', async () => {
    const node = await startNode();
    const slowClock = 'const{now}=Date;Date.now=()=>now()-60000';
    const env = { NODE_OPTIONS: `--import=data:text/javascript,${slowClock}` };
    const spawn = (name) => spawnProbeWith(name === 'c' ? { env } : {}, node, '--name', name);
    const [page] = await setUp(node, { names: ['a', 'b', 'c'], spawn });
    await start(page, 1);
    await reaches(page, 1, 'Finished');
    const warnings = (await notices(page)).filter((notice) => notice.includes('clock'));
    assert.match(warnings.join('\n'), /^c: Its clock is at least [\d,]+ ms behind a provider's[^\n]*$/);

    const proxy = await startProxy(node);
    const away = await open(proxy);
    await reaches(away, 1, 'Finished');
    proxy.refuse();
    const { records } = node.client();
    const { value } = await records.get('$admin/runs/1');
    for (let number = 2; number <= 20; number++) await records.set(`$admin/runs/${number}`, value);
    await reaches(page, 20, 'Finished');
    await start(page, ENDLESS);
    await until(async () => !(await records.get('$admin/runs/1')));
    proxy.restore();
    await reaches(away, 21, 'Running');
    await button(away, 'Stop').click();
    await reaches(away, 21, 'Stopped');
    assert.equal((await records.list('$admin/runs/*')).length, 20);
    assert.equal(await records.get('$admin/runs/1/series'), undefined);
  });

  describe('on a cluster', () => {
    needs('redis-server');

    it('says that Redis is down, on a page that is open and on one that is opened then', async () => {
      let redis = await startRedis();
      afterTest(() => redis.stop());
      const node = await startNode({ redis: redis.url });
      const [page] = await setUp(node);
      await start(page, ENDLESS);
      await isLoaded(page);
      await redis.stop('SIGKILL');
      const second = await open(node);
      await Promise.all([page, second].map((each) => shows(each, /The node has lost Redis(, so|\.)/)));
      await reaches(page, 1, 'Unknown');

      redis = await startRedis({ port: redis.port });
      await reaches(second, 1, 'Failed');
      await shows(second, /a, b: The probe lost its control node.*cut off from Redis/);
    });
  });

  describe('with probes of the last release', () => {
    needsReleased();
    const program = join(root, RELEASED_FOLDER, 'dist/server/cli/main.js');

    it('runs them, follows a script that does, and calls a run incomplete if they cannot know the loss', async () => {
      const [node, target] = await Promise.all([startNode(), startNode()]);
      const proxy = await startProxy(target);
      const [page, provider, subscriber] = await setUp(node, {
        spawn: (name) => spawnProbeWith({ program }, node, '--name', name),
      });
      await start(page, 1);
      await reaches(page, 1, 'Finished');
      const { summary } = await saved(page);
      assert.deepEqual([summary.delivered, summary.lost], [summary.sent, 0]);

      // The provider cannot finish while its target stalls, so the subscriber never hears how much it sent.
      const { records } = await connect(node);
      const settingsOf = ({ id }) => `$admin/probes/${id}/settings`;
      const isIn = (state, { id }) =>
        until(async () => {
          const { run } = (await records.get(`$admin/probes/${id}/metrics`)).value;
          return run.id === 7 && run.state === state;
        });
      const run = { id: 7, phase: 'prepare', seconds: 1, providers: [provider.id] };
      await records.set(settingsOf(provider), { load: { role: 'provider', rate: 50, target: proxy.url }, run });
      await records.set(settingsOf(subscriber), { load: { target: target.url }, run });
      await Promise.all([provider, subscriber].map((probe) => isIn('ready', probe)));
      proxy.stall();
      for (const probe of [provider, subscriber]) {
        await records.patch(settingsOf(probe), [{ op: 'set', path: 'run.phase', value: 'start' }]);
      }
      await Promise.all([reaches(page, 2, 'Running'), isIn('finished', subscriber)]);
      proxy.restore();
      await reaches(page, 2, 'Incomplete');
      await shows(page, 'b: The probe stopped counting before it knew how much the providers had sent');
      assert.equal(await figure(page, 'Lost'), 'Unknown');
    });
  });
});
