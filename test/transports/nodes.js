// Each `start…` function is like `startNode`, with the node on another transport.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { loadAddon } from '../../dist/server/core/choice.js';
import { afterTest } from '../support/cleanup.js';
import { createNode, startOnOwnPort } from '../support/nodes.js';
import { trustedCertificate } from './certificates.js';
import { loadUws } from './third-party.js';

const located = (node, url) => Object.assign(node, { url, httpUrl: url.replace(/^ws/, 'http') });

export function startWithTls(options) {
  const { cert, key } = trustedCertificate();
  return startOnOwnPort({ tls: { cert, key }, ...options });
}

/** Until the test ends, nodes start as they do in a runtime that exports no OpenSSL. */
export function hideOpenSsl() {
  const addon = loadAddon();
  if (!addon) return;
  const { hasOpenSsl } = addon;
  addon.hasOpenSsl = () => false;
  afterTest(() => (addon.hasOpenSsl = hasOpenSsl));
}

export async function startOnHttps(options) {
  const { cert, key } = trustedCertificate();
  const https = createServer({ cert, key });
  await once(https.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => https.close().closeAllConnections());
  const node = createNode(options);
  await node.attach(https, { path: '/live' });
  return located(node, `wss://127.0.0.1:${https.address().port}/live`);
}

export function startOnUws(options) {
  return attachTo(loadUws().App(), 'ws', options);
}

export function startOnSecureUws(options) {
  const { certFile, keyFile } = trustedCertificate();
  return attachTo(loadUws().SSLApp({ cert_file_name: certFile, key_file_name: keyFile }), 'wss', options);
}

/** Has `app` listen until the test ends, and returns its port. */
export async function listenUws(app, port = 0) {
  const listener = await new Promise((resolve) => app.listen('127.0.0.1', port, resolve));
  assert.ok(listener, 'Cannot listen');
  afterTest(() => app.close());
  return loadUws().us_socket_local_port(listener);
}

async function attachTo(app, scheme, options) {
  const port = await listenUws(app);
  const node = createNode(options);
  await node.attach(app, { path: '/live' });
  return located(node, `${scheme}://127.0.0.1:${port}/live`);
}
