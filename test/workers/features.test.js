import assert from 'node:assert/strict';
import { ownRedis } from '../cluster/support.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { runCli, stopProcesses } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { ask, connectToEach, folderWith, metricsOf, OPEN_AUTH, readiness, startWorkers } from './support.js';

const TOPICS = [
  { match: 'chat', history: { size: 10 } },
  { match: 'orders/*', changes: { size: 100 } },
];
/** A record under own/ may only be written with what the rule sees of its writer. */
const OPTIONS = `${OPEN_AUTH}
  topics: ${JSON.stringify(TOPICS)},
  rules: [
    { match: 'own/*', read: true, write: ({ user, after }) => JSON.stringify(user) === after },
    { match: '**', read: true, write: true, emit: true, call: true, provide: true, join: true, listen: true },
  ],`;

const STORES = {
  standalone: async () => [],
  cluster: async () => ['--redis', (await ownRedis()).url],
  async edge() {
    const { default: options } = await import(`${folderWith(OPTIONS)}/millrace.config.mjs`);
    return ['--upstream', (await startNode(options)).url, '--upstream-token', 'root'];
  },
};

describe('workers @slow', function () {
  this.timeout(40_000);
  needs('redis-server');
  afterEach(stopProcesses);

  for (const [role, argsOf] of Object.entries(STORES)) {
    it(`act as one node in the role "${role}"`, async () => {
      const primary = await startWorkers({ args: await argsOf(), cwd: folderWith(OPTIONS) });
      const clients = await connectToEach(primary);
      const [one, two] = clients;

      const seen = await Promise.all(clients.map((client) => collect(client, 'chat')));
      for (const [index, client] of clients.entries()) await client.events.emit('chat', index, { confirm: true });
      await until(() => seen[0].data.includes(1) && seen[1].data.includes(0));
      assert.equal((await two.events.history('chat')).length, 2);

      for (const [client, other] of [clients, [two, one]]) {
        const { worker } = client.user;
        await client.rpc.provide(`who/${worker}`, () => worker).ready;
        assert.equal(await other.rpc.call(`who/${worker}`), worker);

        const user = JSON.stringify({ id: 'ada', worker, address: '127.0.0.1' });
        await client.records.set('own/1', user);
        await assert.rejects(other.records.set('own/1', user), { code: 'DENIED' });
        assert.equal((await other.records.get('own/1')).value, user);
        await client.transaction((tx) => tx.set(`orders/${worker}`, worker));
      }
      const changed = [];
      two.records.changes('orders/*', ({ name }) => void changed.push(name), { from: 'start', consumer: 'billing' });
      await until(() => changed.length === 2);

      // Twice, so that each worker answers once.
      for (let count = 0; count < 2; count++) {
        const { body: connections } = await ask(primary, '/admin/connections?user=ada', { token: 'root' });
        assert.deepEqual(
          connections.map(({ address }) => address),
          ['127.0.0.1', '127.0.0.1'],
        );
        assert.equal(new Set(connections.map(({ node }) => node)).size, 2);
      }
      for (let count = 0; count < 2; count++) {
        const { body: consumers } = await ask(primary, '/admin/consumers', { token: 'root' });
        assert.deepEqual(
          consumers.map(({ name }) => name),
          ['billing'],
        );
      }
      for (let count = 0; count < 2; count++) {
        const metrics = await metricsOf(primary);
        assert.equal(metrics[`millrace_info{role="${role}"}`], 1);
        assert.equal(Object.keys(metrics).filter((series) => series.startsWith('millrace_info')).length, 1);
        assert.equal(metrics.millrace_connections, 2);
        assert.equal(metrics.millrace_bus_up, 1);
        assert.equal(metrics['millrace_transactions_total{outcome="committed"}'], 2);
        assert.equal(metrics.millrace_workers_ready, 2);
        assert.ok(metrics['process_cpu_seconds_total{worker="1"}'] > 0);
        assert.ok(metrics['millrace_loop_busy_seconds_total{worker="2"}'] > 0);
      }
      assert.equal((await ask(primary, '/metrics', { token: 'ada' })).status, 403);
      const workers = { ready: 2, total: 2 };
      assert.deepEqual(await readiness(primary), { status: 'ready', bus: 'up', store: 'writable', workers });

      assert.equal((await ask(primary, '/admin/users/ada/ban', { token: 'root', method: 'POST' })).status, 204);
      await until(() => clients.every(({ status }) => status === 'closed'));
      for (let count = 0; count < 2; count++)
        await assert.rejects(connect(primary, { token: 'ada' }), { code: 'DENIED' });
      assert.equal((await primary.stop()).code, 0);
    });
  }

  it('send a backup and the dashboard from any worker', async () => {
    const primary = await startWorkers();
    await (await connect(primary, { token: 'ada' })).records.set('doc', 'x'.repeat(500_000));
    for (let count = 0; count < 2; count++) {
      const { code, stdout, stderr } = await runCli(['export', '--url', primary.url, '--token', 'root']);
      assert.equal(code, 0, stderr);
      assert.ok(stdout.includes('x'.repeat(500_000)));
    }
    for (let count = 0; count < 2; count++) {
      assert.equal((await ask(primary, '/backup', { token: 'ada', method: 'POST' })).status, 403);
    }
    for (let count = 0; count < 2; count++) assert.match((await ask(primary, '/dashboard')).body, /<html/);
  });

  it('give rules the same user, also where MessagePack would change it, and providers only what is sent', async () => {
    const prelude = `
      import { isDeepStrictEqual } from 'node:util';
      const claims = { roles: new Set(['editor']), desks: new Map([[1, 'fx']]), org: undefined, since: new Date(5) };
      class Account { secret = 1; toJSON() { return 'public'; } }
      const isSame = ({ user }) => Object.keys(claims).every((key) => isDeepStrictEqual(user[key], claims[key]));`;
    const options = `
      auth: () => ({ id: 'ada', worker: Number(process.env.MILLRACE_WORKER), account: new Account(), ...claims }),
      rules: [{ match: '**', write: isSame, call: isSame, provide: isSame }]`;
    const clients = await connectToEach(await startWorkers({ cwd: folderWith(options, prelude) }));
    await clients[0].rpc.provide('who', (_data, { user }) => user.account).ready;
    for (const client of clients) await client.records.set('doc', 1);
    assert.equal(await clients[1].rpc.call('who'), 'public');
  });

  it('give an anonymous HTTP caller the same id', async () => {
    const primary = await startWorkers({ cwd: folderWith("topics: [{ match: 'chat', sender: true }]") });
    const seen = await collect(await connect(primary), 'chat');
    for (let count = 0; count < 2; count++) await ask(primary, '/events/chat', { method: 'POST', body: count });
    await until(() => seen.infos.length === 2);
    assert.match(JSON.stringify(seen.infos[0].sender), /anonymous-/);
    assert.deepEqual(seen.infos[0].sender, seen.infos[1].sender);
  });
});
