import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { freePort, runCli } from '../support/processes.js';
import { assertRefused } from './assertions.js';

describe('millrace', () => {
  it('prints the version of the package', async () => {
    const { version } = JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8'));
    const { code, stdout } = await runCli(['--version']);
    assert.deepEqual({ code, stdout }, { code: 0, stdout: `${version}\n` });
  });

  it('lists its commands, and fails, when given none', async () => {
    const { code, stderr } = await runCli([]);
    assert.match(stderr, /Commands:\n +start .*\n +pub .*\n +sub /);
    assert.equal(code, 1);
  });

  for (const command of [
    'start',
    'pub',
    'sub',
    'get',
    'set',
    'query',
    'call',
    'top',
    'export',
    'import',
    'check',
    'repair',
    'probe',
  ]) {
    it(`shows examples in the help of ${command}, whose flags are all in the manual`, async () => {
      const { code, stdout } = await runCli([command, '--help']);
      assert.equal(code, 0);
      assert.match(stdout, new RegExp(`Examples:\n +millrace ${command} `));
      const manual = readFileSync(new URL('../../docs/command-line.md', import.meta.url), 'utf8');
      for (const flag of stdout.match(/--[a-z-]+/g)) assert.ok(manual.includes(flag), `${flag} is not in the manual`);
    });
  }

  for (const [args, pattern] of [
    [['strat'], /unknown command 'strat'.*Did you mean start/],
    [['start', '--prot', '1'], /unknown option '--prot'.*Did you mean --port/],
    [['start', '--port'], /--port.*argument missing/],
    [['start', '--port', '80x'], /--port must be a whole number from 0 to 65535, not "80x"/],
    [['start', '--port', '65536'], /--port must be a whole number/],
    [['start', '--memory', '--data', 'here'], /--memory.*cannot be used with.*--data/],
    [['pub'], /missing required argument 'name'/],
    [['pub', 'chat/7', 'two', 'words'], /too many arguments/],
    [['pub', 'chat/*', '1'], /"chat\/\*" has a wildcard/],
    [['sub', 'chat//7'], /empty segment/],
    [['sub', 'chat/7', '--count', '0'], /--count must be a whole number of 1 or more/],
    [['sub', 'chat/7', '--url', 'not a url'], /"not a url"/],
  ]) {
    it(`refuses "${args.join(' ')}" in one line`, async () => {
      // Should the check fail, the command must not find a node of the developer's at the default URL.
      const env = { MILLRACE_URL: `ws://127.0.0.1:${await freePort()}` };
      assertRefused(await runCli(args, { env }), pattern);
    });
  }

  it('keeps control characters in a mistaken argument as text', async () => {
    assertRefused(await runCli(['\u001b[2J']), /unknown command '\\u001b\[2J'/);
  });
});
