import assert from 'node:assert/strict';
import { join } from 'node:path';
import { codeBlocks } from '../support/docs.js';
import { temporaryFolder } from '../support/folders.js';
import { freePort, TestProcess } from '../support/processes.js';
import { findTool } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { trustedCertificate } from './certificates.js';

/**
 * Starts nginx in front of `node`, with the configuration of the deployment page but for addresses and files. `path` is
 * the one that the node is attached at.
 */
export async function startNginx(node, edit = (config) => config, path = '') {
  const { certFile, keyFile } = trustedCertificate();
  const port = await freePort();
  const documented = codeBlocks('docs/deployment.md', 'nginx')[0]
    .replace('127.0.0.1:6020', `127.0.0.1:${node.port}`)
    .replace('listen 443', `listen 127.0.0.1:${port}`)
    .replace(/\S+fullchain\.pem/, `"${certFile}"`)
    .replace(/\S+privkey\.pem/, `"${keyFile}"`);
  assert.ok(documented.includes(`listen 127.0.0.1:${port}`) && documented.includes(`server 127.0.0.1:${node.port}`));
  const ownFiles = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const main = 'daemon off; master_process off; pid nginx.pid; events {}';
  const config = `${main} http { access_log off; ${ownFiles.join(' ')} ${edit(documented)} }`;
  const folder = temporaryFolder({ 'nginx.conf': config });
  new TestProcess(findTool('nginx'), ['-p', folder, '-e', 'stderr', '-c', join(folder, 'nginx.conf')]);

  const httpUrl = `https://127.0.0.1:${port}`;
  await until(async () => (await fetch(`${httpUrl}${path}/healthz`).catch(() => {}))?.ok);
  return { url: `wss://127.0.0.1:${port}`, httpUrl };
}
