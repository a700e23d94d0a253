import assert from 'node:assert/strict';
import { decodeJwt } from 'jose';
import { SECRET } from '../access/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { runCli, stopProcesses } from '../support/processes.js';
import { assertRefused } from './assertions.js';

describe('millrace token', () => {
  afterEach(stopProcesses);

  it('signs a token that a node with the same config file admits for an hour', async () => {
    const auth = { jwt: { secret: SECRET, issuer: 'us', audience: ['app'] } };
    const cwd = temporaryFolder({ 'millrace.config.mjs': `export default ${JSON.stringify({ auth })}` });
    const { stdout } = await runCli(['token', 'ada', '--claims', '{"role": "feed", "sub": "bob"}'], { cwd });
    const { user } = await connect(await startNode({ auth }), { token: stdout.trim() });
    assert.deepEqual([user.id, user.role, user.exp - user.iat], ['ada', 'feed', 3600]);
  });

  it('takes the secret from a variable, and a lifetime or none', async () => {
    const run = (time) => runCli(['token', 'ada', '--expires', time], { env: { MILLRACE_SECRET: SECRET } });
    const [month, endless] = (await Promise.all([run('30d'), run('never')])).map(({ stdout }) => decodeJwt(stdout));
    assert.deepEqual([month.exp - month.iat, endless.exp], [30 * 86_400, undefined]);
  });

  for (const [args, complaint] of [
    [[], /no secret to sign with/],
    [['--secret', ''], /must not be empty/],
    [['--secret', SECRET, '--expires', '60'], /--expires must be a time such as/],
    [['--secret', SECRET, '--claims', '{role: feed}'], /--claims must be a JSON object/],
  ]) {
    it(`explains ${complaint.source}`, async () => {
      assertRefused(await runCli(['token', 'ada', ...args]), complaint);
    });
  }
});
