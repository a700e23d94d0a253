import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { copyFileSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import { createServer } from 'millrace';
import { afterTest } from '../support/cleanup.js';
import { codeBlocks } from '../support/docs.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, createNode, startOnOwnPort } from '../support/nodes.js';
import { spawnNode, stopProcesses } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { makeCertificate, trustedCertificate } from './certificates.js';
import { hideOpenSsl, startWithTls } from './nodes.js';

const serialOf = ({ cert }) => new X509Certificate(cert).serialNumber;
const optionOf = ({ cert, key }) => ({ cert, key });

/** The `serial` of the certificate that a new connection gets, and its `ticket`. */
async function shakeHands({ url }, options) {
  const socket = tls.connect({ host: '127.0.0.1', port: new URL(url).port, rejectUnauthorized: false, ...options });
  try {
    const [ticket] = await once(socket.resume(), 'session');
    const serial = socket.getPeerCertificate().serialNumber;
    return { serial, ticket, isAuthorized: socket.authorized, isResumed: socket.isSessionReused() };
  } finally {
    socket.destroy();
  }
}

function issue(issuer, key) {
  const folder = temporaryFolder();
  const [certFile, keyFile] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = `req -x509 -nodes -days 1 -newkey ${key} -addext subjectAltName=IP:127.0.0.1`.split(' ');
  const files = ['-CA', issuer.certFile, '-CAkey', issuer.keyFile, '-out', certFile, '-keyout', keyFile];
  execFileSync('openssl', [...request, '-subj', `/CN=${key}`, ...files], { stdio: 'pipe' });
  return { cert: readFileSync(certFile), key: readFileSync(keyFile), certFile, keyFile };
}

for (const isHosted of [false, true]) {
  describe(`reloadTls, ${isHosted ? 'in a runtime that exports no OpenSSL' : 'in the core'}`, () => {
    needs('openssl');
    if (isHosted) beforeEach(hideOpenSsl);

    it('gives new connections the new certificate, even with an old ticket, and keeps open ones', async () => {
      const [node, next] = [await startWithTls(), makeCertificate()];
      const [client, { ticket }] = [await connect(node), await shakeHands(node)];
      await node.reloadTls(optionOf(next));
      assert.equal((await shakeHands(node, { session: ticket })).serial, serialOf(next));
      await client.records.set('a', 1);
      assert.ok(!client.statuses.includes('reconnecting'));
    });

    it('calls the function in the option again, and keeps the old certificate if the new one is bad', async () => {
      const [first, next, files] = [makeCertificate(), makeCertificate(), makeCertificate()];
      const install = (certificate, key) => {
        copyFileSync(certificate.certFile, files.certFile);
        copyFileSync(key.keyFile, files.keyFile);
      };
      install(first, first);
      const read = () => ({ cert: readFileSync(files.certFile), key: readFileSync(files.keyFile) });
      const node = await startOnOwnPort({ tls: read });

      install(next, first);
      await assert.rejects(node.reloadTls(), { code: 'INVALID_OPTION', message: /"key" that does not belong/ });
      rmSync(files.keyFile);
      await assert.rejects(node.reloadTls(), { code: 'INVALID_OPTION', message: /"tls" could not be read: ENOENT/ });
      assert.equal((await shakeHands(node)).serial, serialOf(first));
      assert.equal(node.logs.filter(({ msg }) => msg.startsWith('Kept the old TLS certificate')).length, 2);

      install(next, next);
      await node.reloadTls();
      assert.equal((await shakeHands(node)).serial, serialOf(next));
    });
  });
}

describe('reloadTls', () => {
  needs('openssl');
  afterEach(stopProcesses);

  it('takes an RSA key, and sends the intermediate certificates', async () => {
    const root = makeCertificate();
    const intermediate = issue(root, 'ed25519');
    const { cert, key } = issue(intermediate, 'rsa:2048');
    const node = await startWithTls();
    await node.reloadTls({ cert, key });
    assert.equal((await shakeHands(node, { ca: root.cert })).isAuthorized, false);
    await node.reloadTls({ cert: Buffer.concat([cert, intermediate.cert]), key });
    assert.equal((await shakeHands(node, { ca: root.cert })).isAuthorized, true);
  });

  it('finds the intermediate certificates in NODE_EXTRA_CA_CERTS, and bears with a missing file', async () => {
    const root = makeCertificate();
    const intermediate = issue(root, 'ed25519');
    const leaf = optionOf(issue(intermediate, 'rsa:2048'));
    const node = await startWithTls();
    const { env } = process;
    afterTest(() => (process.env = env));
    for (const file of [intermediate.certFile, `${intermediate.certFile}.missing`]) {
      process.env = { ...env, NODE_EXTRA_CA_CERTS: file };
      await node.reloadTls(leaf);
      assert.equal((await shakeHands(node, { ca: root.cert })).isAuthorized, file === intermediate.certFile);
    }
  });

  it('says so if there is no port with TLS, or nothing to read again', async () => {
    const option = optionOf(trustedCertificate());
    for (const node of [await startOnOwnPort(), createNode({ tls: option })]) {
      await assert.rejects(node.reloadTls(option), { code: 'INVALID_OPTION', message: /listens with the option/ });
    }
    await assert.rejects((await startWithTls()).reloadTls(), { message: /needs { cert, key }/ });
    assert.throws(() => createServer({ tls: async () => option }), { message: /must return .* not a promise/ });
  });

  for (const workers of [undefined, 2])
    it(`is what SIGHUP does to millrace start${workers ? ' --workers' : ''}, with the manual's configuration @slow`, async () => {
      const [first, next] = [makeCertificate(), makeCertificate()];
      const config = codeBlocks('docs/embedding.md', 'js').find((code) => code.includes('export default'));
      const cwd = temporaryFolder({
        'millrace.config.mjs': config,
        'fullchain.pem': first.cert,
        'privkey.pem': first.key,
      });
      const node = await spawnNode(['--port', '0', '--memory', ...(workers ? ['--workers', workers] : [])], { cwd });
      const logged = (text) => node.waitFor('stderr', new RegExp(`(${text}[^]*){${workers ?? 1}}`));
      // Workers get connections in turn.
      const assertServes = async (certificate) => {
        const { serial, ticket } = await shakeHands(node);
        const next = await shakeHands(node);
        assert.deepEqual([serial, next.serial], [serialOf(certificate), serialOf(certificate)]);
        for (const _worker of [1, 2]) assert.ok((await shakeHands(node, { session: ticket })).isResumed);
      };

      copyFileSync(next.certFile, join(cwd, 'fullchain.pem'));
      node.child.kill('SIGHUP');
      await logged('Kept the old TLS certificate.*does not belong');
      await assertServes(first);

      copyFileSync(next.keyFile, join(cwd, 'privkey.pem'));
      node.child.kill('SIGHUP');
      await logged('Reloaded the TLS certificate');
      await assertServes(next);
    });
});
