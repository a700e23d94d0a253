import assert from 'node:assert/strict';
import { pathToFileURL } from 'node:url';
import { codeBlocks } from '../support/docs.js';
import { temporaryFolder } from '../support/folders.js';
import { connect } from '../support/nodes.js';
import { freePort, stopProcesses, TestProcess } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { trustedCertificate } from './certificates.js';
import { needsUws, requireThirdParty } from './third-party.js';

const [EXPRESS, TLS, , UWS] = codeBlocks('docs/embedding.md', 'js');

/** Runs an example in a folder of its own, where no package is installed. */
function run(example, files) {
  const source = example
    .replace(/'(express|uWebSockets\.js)'/, (_, name) => `'${pathToFileURL(requireThirdParty.resolve(name)).href}'`)
    .replace("'millrace'", `'${import.meta.resolve('millrace')}'`);
  const cwd = temporaryFolder({ 'example.mjs': source, ...files });
  return new TestProcess(process.execPath, ['example.mjs'], { cwd });
}

describe('the examples of the embedding page', () => {
  needsUws();
  needs('openssl');
  afterEach(stopProcesses);

  for (const [name, example] of Object.entries({ Express: EXPRESS, 'uWebSockets.js': UWS })) {
    it(`serve a node and an application with ${name} @slow`, async () => {
      const port = await freePort();
      run(example.replace('listen(3000)', "listen(3000, '127.0.0.1')").replaceAll('3000', port));
      const response = await until(() => fetch(`http://127.0.0.1:${port}`).catch(() => {}));
      assert.equal(await response.text(), 'Your application');
      await connect(`ws://127.0.0.1:${port}/live`);
    });
  }

  it('serve a node with TLS @slow', async () => {
    const { cert, key } = trustedCertificate();
    const example = run(TLS.replace('{ tls }', '{ tls, port: 0 }'), { 'fullchain.pem': cert, 'privkey.pem': key });
    const [url] = await example.waitFor('stdout', /wss:\S+(?=\n)/);
    await connect(url);
  });
});
