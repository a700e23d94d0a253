import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { createServer as createTlsServer } from 'node:tls';
import { createServer } from 'millrace';
import { assertRefused } from '../cli/assertions.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { freePort, runCli, runScript, spawnNode } from '../support/processes.js';
import { until } from '../support/wait.js';
import { ownRedisCluster } from './redis-cluster-support.js';
import { clusterOn, operate, ownRedis, sharedRedis, warningsOf } from './support.js';

const tryStart = (url) => runCli(['start', '--port', '0', '--redis', url]);

async function assertStores(node) {
  assert.equal(await (await connect(node)).records.set('doc', 1), 1);
}

/** The paths of a new key, and of its self-signed certificate for `subject`. */
function makeCertificate(subject) {
  const [key, cert] = ['key.pem', 'cert.pem'].map((file) => join(temporaryFolder(), file));
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=redis -addext';
  const rest = [`subjectAltName=${subject}`, '-keyout', key, '-out', cert];
  execFileSync('openssl', [...request.split(' '), ...rest], { stdio: 'pipe' });
  return { key, cert };
}

/** A TLS listener in front of `target`, which notes the server name of each connection in `names`. */
async function startTlsFront(target, { key, cert }, names) {
  const server = createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
    names.add(socket.servername);
    pipeline(socket, createConnection(target.port, '127.0.0.1'), socket, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void server.close());
  return server.address().port;
}

describe('connecting to Redis', () => {
  const redis = sharedRedis();

  it('keeps clusters apart by prefix and by database number', async () => {
    const places = [{ prefix: 'a' }, { prefix: 'a.0' }, { prefix: 'a', redis: `${redis.url}/3` }];
    const clients = await Promise.all(
      places.map(async (place) => connect(await startNode({ redis: redis.url, ...place }))),
    );
    const seen = await Promise.all(clients.map((client) => collect(client, 'chat')));
    for (const [index, client] of clients.entries()) {
      await client.events.emit('chat', index, { confirm: true });
      assert.equal(await client.records.set('doc', index), 1);
    }
    for (const client of clients) assert.equal((await client.presence.list('$online')).length, 1);
    assert.deepEqual(
      seen.map(({ data }) => data),
      [[0], [1], [2]],
    );
  });

  it('works with a password, and never shows one @slow', async () => {
    const { port } = await ownRedis({ args: ['--requirepass', 'hunter/2@%'] });
    const node = await startNode({ redis: ` redis://:${encodeURIComponent('hunter/2@%')}@127.0.0.1:${port}\n` });
    await assertStores(node);
    assert.doesNotMatch(JSON.stringify(node.logs), /hunter/);

    const [wrong, none] = await Promise.all(
      [':hunter3@', ''].map((login) => tryStart(`redis://${login}127.0.0.1:${port}`)),
    );
    assertRefused(wrong, /Cannot use Redis at 127\.0\.0\.1:\d+: WRONGPASS/);
    assertRefused(none, /NOAUTH/);
    assert.doesNotMatch(wrong.stderr, /hunter/);
  });

  it('works over TLS, if the certificate is trusted @slow', async () => {
    const { key, cert } = makeCertificate('IP:127.0.0.1');
    const port = await freePort();
    await ownRedis({
      args: ['--tls-port', port, '--tls-cert-file', cert, '--tls-key-file', key, '--tls-auth-clients', 'no'],
    });

    const env = { NODE_EXTRA_CA_CERTS: cert, MILLRACE_REDIS: `REDISS://127.0.0.1:${port}` };
    const [node, untrusted] = await Promise.all([
      spawnNode(['--port', '0'], { env }),
      tryStart(`rediss://127.0.0.1:${port}`),
    ]);
    afterTest(() => node.stop('SIGKILL'));
    await assertStores(node);
    assertRefused(untrusted, /self-signed certificate/);
  });

  it('sends the server name in a TLS handshake, also to primaries that are announced by address @slow', async () => {
    const [certificate, names] = [makeCertificate('DNS:localhost,DNS:redis.test'), new Set()];
    const port = await startTlsFront(redis, certificate, names);
    const env = { NODE_EXTRA_CA_CERTS: certificate.cert };
    const node = await spawnNode(['--port', '0', '--redis', `rediss://localhost:${port}`], { env });
    await node.stop();
    assert.deepEqual(names, new Set(['localhost']));

    const ca = readFileSync(certificate.cert);
    names.clear();
    const named = await startNode({ redis: { host: 'localhost', port, tls: { ca, servername: 'redis.test' } } });
    await named.close();
    assert.deepEqual(names, new Set(['redis.test']));

    const natMap = {};
    names.clear();
    for (const server of (await ownRedisCluster()).servers) {
      natMap[`127.0.0.1:${server.port}`] = { host: '127.0.0.1', port: await startTlsFront(server, certificate, names) };
    }
    const cluster = [{ host: 'localhost', port: Object.values(natMap)[0].port }];
    await startNode({ redis: { cluster, natMap, tls: { ca } } });
    assert.deepEqual(names, new Set(['localhost']));
  });

  it('refuses options that cannot work, without repeating them', () => {
    const urls = ['127.0.0.1:6379', 'redis:hunter', 'redis://', 'redis://127.0.0.1/hunter'];
    const unescaped = ['hunter%', '12/hunter', '12?hunter', '12#hunter'].map(
      (word) => `redis://localhost:${word}@127.0.0.1`,
    );
    for (const wrong of [
      ...urls,
      ...unescaped,
      new URL(redis.url),
      { sentinels: [], name: 'a' },
      { sentinels: [{}] },
    ]) {
      assert.throws(() => createServer({ redis: wrong }), {
        code: 'INVALID_OPTION',
        message: /^(?!.*hunter).*"redis"/,
      });
    }
    assert.throws(() => createServer({ redis: redis.url, data: './data' }), /"data" and "redis" exclude each other/);
  });

  it('says why it cannot connect', async () => {
    const replica = await ownRedis({ args: ['--replicaof', '127.0.0.1', redis.port, '--dir', temporaryFolder()] });
    const clustered = await ownRedis({
      args: ['--cluster-enabled', 'yes', '--cluster-port', await freePort(), '--dir', temporaryFolder()],
    });
    for (const [url, message] of [
      [`redis://localhost:${await freePort()}`, /ECONNREFUSED/],
      [`${redis.url}/99`, /DB index is out of range/],
      [replica.url, /READONLY/],
      [clustered.url, /no primary of its cluster/],
    ]) {
      await assert.rejects(startNode({ redis: url }), { code: 'UNAVAILABLE', message });
    }
  });

  it('refuses data of another format, and changes nothing', async () => {
    const cluster = clusterOn(redis);
    const operator = operate(redis);
    await operator.hset(`${cluster.prefix}:meta`, { format: 3, shards: 64 });
    await assert.rejects(cluster.start(), /its data has format 3 with 64 shards, and this release reads format 2/);
    assert.deepEqual(await operator.keys(`${cluster.prefix}:*`), [`${cluster.prefix}:meta`]);
  });

  it('leaves nothing running when Redis fails after the node has joined', async () => {
    const { prefix } = clusterOn(redis);
    await operate(redis).set(`${prefix}:board:providers`, 'not a hash');
    const { code, stdout } = await runScript(`
      import { createServer } from 'millrace';
      const server = createServer({ port: 0, redis: '${redis.url}', prefix: '${prefix}', log: { level: 'silent' } });
      await server.listen().catch((error) => console.log(error.message));`);
    assert.match(stdout, /^Cannot use Redis at .*WRONGTYPE[^\n]*\n$/);
    assert.equal(code, 0);
  });

  it('warns of each setting that can lose data, and of no other', async () => {
    const careless = await ownRedis({ args: ['--maxmemory-policy', 'allkeys-lru', '--dir', temporaryFolder()] });
    await ownRedis({ args: ['--replicaof', '127.0.0.1', careless.port, '--dir', temporaryFolder()] });
    const operator = operate(careless);
    await operator.config('SET', 'repl-diskless-sync-delay', 0);
    await until(async () => (await operator.info('replication')).includes('state=online'));
    const warned = await clusterOn(careless).start({ limits: { valueBytes: 16 * 1024 * 1024 } });
    assert.match(
      warningsOf(warned).join('|'),
      /^[^|]*noeviction\|[^|]*appendonly yes\|[^|]*min-replicas-to-write\|[^|]*buffer-limit[^|]*$/,
    );

    await operator.config('SET', 'maxmemory-policy', 'noeviction', 'appendonly', 'yes', 'min-replicas-to-write', 1);
    assert.deepEqual(warningsOf(await clusterOn(careless).start()), []);
  });
});
