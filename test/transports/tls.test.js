import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createPrivateKey } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { createServer } from 'millrace';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { runCli, spawnNode, stopProcesses } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { transportContract } from './contract.js';
import { makeCertificate, trustedCertificate } from './certificates.js';
import { hideOpenSsl, startOnHttps, startWithTls } from './nodes.js';

describe("a node attached to an application's https.Server", () => {
  needs('openssl');
  transportContract({ start: startOnHttps });
});

describe('a node with the option tls, in a runtime that exports no OpenSSL', () => {
  needs('openssl');
  beforeEach(hideOpenSsl);

  it('says so, and serves clients and routes through Node', async () => {
    const node = await startWithTls();
    assert.ok(node.logs.some(({ msg }) => /does not export OpenSSL/.test(msg)));
    await (await connect(node)).records.set('a', 1);
    assert.equal(await (await fetch(`${node.httpUrl}/records/a`)).json(), 1);
  });
});

describe('a node with the option tls', () => {
  needs('openssl');
  afterEach(stopProcesses);
  transportContract({ start: startWithTls });

  const encrypted = (key) =>
    createPrivateKey(key).export({ type: 'pkcs8', format: 'pem', cipher: 'aes-256-cbc', passphrase: 'open sesame' });
  const garbled = (pem) => String(pem).replace(/\n.{20}/, '\n');

  async function openSilent(node) {
    const socket = connectTcp(node.port, '127.0.0.1').on('error', () => {});
    afterTest(() => socket.destroy());
    await once(socket, 'connect');
    return socket.resume();
  }

  it('has a wss:// URL and serves its routes over https', async () => {
    const node = await startWithTls();
    assert.match(node.url, /^wss:\/\/127\.0\.0\.1:\d+$/);
    const response = await fetch(`${node.httpUrl}/healthz`);
    assert.equal(await response.text(), 'ok\n');
  });

  it('takes an encrypted key with its passphrase', async () => {
    const { cert, key } = trustedCertificate();
    await connect(await startNode({ tls: { cert: String(cert), key: encrypted(key), passphrase: 'open sesame' } }));
  });

  for (const [what, change, message] of [
    ['a path for the certificate', () => ({ cert: 'cert.pem' }), /"tls.cert" must be PEM.*readFileSync/],
    ['the two swapped', ({ cert, key }) => ({ cert: key, key: cert }), /"tls.cert" must be PEM/],
    ['no key', () => ({ key: undefined }), /"tls.key"/],
    ['a damaged certificate', ({ cert }) => ({ cert: garbled(cert) }), /"cert" that cannot be read/],
    ['a damaged key', ({ key }) => ({ key: garbled(key) }), /"key" that cannot be read/],
    ["another certificate's key", () => ({ key: makeCertificate().key }), /"key" that does not belong/],
    ['no passphrase', ({ key }) => ({ key: encrypted(key) }), /and no "passphrase"/],
    ['a wrong passphrase', ({ key }) => ({ key: encrypted(key), passphrase: 'no' }), /the wrong "passphrase"/],
    [
      'a damaged intermediate certificate',
      ({ cert }) => ({ cert: String(cert) + garbled(cert) }),
      /"tls" cannot be used/,
    ],
  ]) {
    it(`refuses ${String(what)}, without quoting the key`, () => {
      const { cert, key } = trustedCertificate();
      assert.throws(
        () => createServer({ tls: { cert, key, ...change({ cert, key }) } }),
        (error) => {
          assert.equal(error.code, 'INVALID_OPTION');
          assert.match(error.message, message);
          return !error.message.includes(String(key).split('\n')[2]);
        },
      );
    });
  }

  it('warns of a certificate that has expired', async () => {
    const { key, certFile, keyFile } = makeCertificate();
    const cert = execFileSync('openssl', ['x509', '-in', certFile, '-key', keyFile, '-days', '-1']);
    const node = await startNode({ tls: { cert, key } });
    assert.ok(node.logs.some(({ msg }) => /certificate expired on/.test(msg)));
  });

  it('logs a client that speaks no TLS, and drops one that says nothing', async () => {
    const node = await startWithTls({ limits: { loginMs: 100 } });
    await assert.rejects(fetch(`http://127.0.0.1:${node.port}/healthz`));
    await until(() => node.logs.some(({ msg }) => /handshake failed: ERR_SSL_HTTP_REQUEST/.test(msg)));
    await once(await openSilent(node), 'close');
  });

  it('does not wait for an unfinished handshake when it closes', async () => {
    const node = await startWithTls({ limits: { loginMs: 60_000 } });
    const closed = once(await openSilent(node), 'close');
    await connect(node);
    await node.close();
    await closed;
  });

  it('starts from a configuration file, and is reached only by a command that trusts its authority @slow', async () => {
    const { cert, key, certFile } = makeCertificate();
    const config = `export default ${JSON.stringify({ tls: { cert: String(cert), key: String(key) } })}`;
    const { url } = await spawnNode(undefined, { cwd: temporaryFolder({ 'millrace.config.mjs': config }) });
    assert.match(url, /^wss:/);
    const publish = (env) => runCli(['pub', 'a', '1', '--url', url], { env });
    const [trusting, wary] = await Promise.all([publish({ NODE_EXTRA_CA_CERTS: certFile }), publish()]);
    assert.equal(trusting.code, 0, trusting.stderr);
    assert.match(wary.stderr, /self.signed certificate/);
  });
});
