// What deploy/compose.yaml runs, as plain processes on loopback: its nginx configuration, its config file and Redis.
import assert from 'node:assert/strict';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { SECRET, sign } from '../access/support.js';
import { ownRedis } from '../cluster/support.js';
import { scrape } from '../stats/support.js';
import { afterTest } from '../support/cleanup.js';
import { readPage } from '../support/docs.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect } from '../support/nodes.js';
import { freePort, spawnNode, stopProcesses, TestProcess } from '../support/processes.js';
import { openRaw } from '../support/raw-client.js';
import { findTool, needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';

const CONFIG = fileURLToPath(new URL('../../deploy/millrace.config.mjs', import.meta.url));
const REPLICAS = ['127.0.0.2', '127.0.0.3'];

/** Stands in for Docker's DNS: answers any query with all the replicas (RFC 1035, section 4.1). Resolves with its port. */
async function startDns() {
  const records = REPLICAS.map((address) => [
    0xc0,
    12,
    0,
    1,
    0,
    1,
    0,
    0,
    0,
    60,
    0,
    4,
    ...address.split('.').map(Number),
  ]);
  const dns = createSocket('udp4', (query, { port, address }) => {
    const reply = Buffer.concat([query, Buffer.from(records.flat())]);
    reply.writeUInt16BE(0x8180, 2);
    reply.writeUInt16BE(records.length, 6);
    dns.send(reply, port, address);
  });
  await once(dns.bind(0, '127.0.0.1'), 'listening');
  afterTest(() => dns.close());
  return dns.address().port;
}

async function startNginx(nodePort) {
  const port = await freePort();
  const ownFiles = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const config = readPage('deploy/nginx.conf')
    .replace('listen 80', `listen 127.0.0.1:${port}`)
    .replace('127.0.0.11', `127.0.0.1:${await startDns()}`)
    .replace('node:6020', `node:${nodePort}`)
    .replace('http {', `http { ${ownFiles.join(' ')}`);
  const folder = temporaryFolder({ 'nginx.conf': config });
  const inForeground = 'daemon off; master_process off; pid nginx.pid;';
  new TestProcess(findTool('nginx'), [
    '-p',
    folder,
    '-e',
    'stderr',
    '-c',
    join(folder, 'nginx.conf'),
    '-g',
    inForeground,
  ]);
  const origin = `http://127.0.0.1:${port}`;
  await until(async () => (await fetch(`${origin}/healthz`).catch(() => {}))?.ok);
  return { url: `ws://127.0.0.1:${port}`, port };
}

describe('the cluster of the compose file @slow', function () {
  this.timeout(30_000);
  needs('nginx');
  needs('redis-server');
  afterEach(stopProcesses);

  it('spreads clients over its nodes, and keeps serving them while one drains, and when it is gone', async () => {
    const [, MILLRACE_WORKERS] = /MILLRACE_WORKERS: (\d+)/.exec(readPage('deploy/compose.yaml'));
    const env = {
      MILLRACE_WORKERS,
      MILLRACE_REDIS: (await ownRedis()).url,
      MILLRACE_SECRET: SECRET,
      MILLRACE_DRAIN_MS: '600000',
    };
    const port = String(await freePort());
    const start = (host) => spawnNode(['--config', CONFIG, '--host', host, '--port', port], { env });
    const nodes = await Promise.all(REPLICAS.map(start));
    const proxy = await startNginx(port);
    const token = await sign({ sub: 'ada', role: 'admin' });

    // nginx picks a replica at random.
    const clients = [];
    await until(async () => {
      clients.push(await connect(proxy, { token }));
      const metrics = await Promise.all(nodes.map((node) => scrape(node, token)));
      return metrics.every(({ millrace_connections: count }) => count > 0);
    });
    const seen = await Promise.all(clients.map((client) => collect(client, 'chat')));
    clients[0].events.emit('chat', 'hello');
    await until(() => seen.every(({ data }) => data.length === 1));

    // The drain lasts for as long as it has a second client to send away from some worker.
    for (let count = 0; count <= Number(MILLRACE_WORKERS); count++) await connect(nodes[0], { token });
    nodes[0].child.kill('SIGTERM');
    await until(async () => (await fetch(`${nodes[0].url.replace(/^ws/, 'http')}/readyz`)).status === 503);
    for (let count = 0; count < 20; count++) await openRaw(proxy);
    await nodes[0].stop('SIGKILL');
    await Promise.all(clients.map((client) => client.records.patch('count', [{ op: 'increment', path: 'n' }])));
    assert.deepEqual((await clients[0].records.get('count')).value, { n: clients.length });

    // A page of the proxy's own origin is admitted, and a client cannot choose the address that is logged.
    const site = `live.example.com:${proxy.port}`;
    const raw = await openRaw(proxy, { Host: site, Origin: `http://${site}`, 'X-Forwarded-For': '203.0.113.7' });
    raw.send('Hello', {});
    await nodes[1].waitFor('stderr', /"reason":"loginRefused","address":"127\.0\.0\.1"/);
  });
});
