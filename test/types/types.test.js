import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { packageProgram } from '../../scripts/support/shell.js';
import { TestProcess } from '../support/processes.js';

describe('a schema', function () {
  this.timeout(60_000);

  it('lets right uses compile, and makes an error of each wrong one', async () => {
    const [node, tsc] = packageProgram('typescript', 'tsc');
    const { code, stdout } = await new TestProcess(node, [tsc, '--project', import.meta.dirname]).ended;
    assert.deepEqual({ code, stdout }, { code: 0, stdout: '' });
  });

  it('has no code to run', () => {
    for (const file of ['schema', 'typed-client']) {
      const compiled = readFileSync(new URL(`../../dist/client/${file}.js`, import.meta.url), 'utf8');
      assert.equal(compiled.replaceAll(/^\/\/.*/gm, '').trim(), 'export {};');
    }
  });
});
