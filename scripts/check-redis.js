// Runs the tests that use Redis on other versions than the one on PATH, as one primary and as a cluster.
// The arguments are folders that each hold a
// `redis-server`. Without any, it installs the versions below from conda-forge.
import { delimiter, join, resolve } from 'node:path';
import { installFromCondaForge } from './support/conda.js';
import { findProgram, main, root, ScriptError, succeeds } from './support/shell.js';

const PACKAGES = ['redis-server=8.8.0', 'valkey-server=9.1.0'];
const TESTS = ['test/cluster', 'test/adapters/redis.test.js', 'test/history/cluster.test.js'];

await main(async () => {
  const folders = process.argv.slice(2).map((folder) => resolve(folder));
  if (folders.length === 0) for (const name of PACKAGES) folders.push(await install(name));

  const { PATH } = process.env;
  const failed = [];
  for (const folder of folders) {
    const server = findProgram(join(folder, 'redis-server'));
    if (!server) throw new ScriptError(`${folder} has no redis-server`);
    await succeeds([server, '--version']);
    process.env.PATH = folder + delimiter + PATH;
    if (!(await succeeds([process.execPath, 'test/run.js', ...TESTS]))) failed.push(server);
  }
  if (failed.length > 0) throw new ScriptError(`tests failed on ${failed.join(' and ')}`);
});

/**
 * Returns the folder of the package's programs.
 * @param {string} name With its version.
 */
async function install(name) {
  const prefix = join(root, 'build', 'redis', name.replace('=', '-'));
  const folder = join(prefix, 'bin');
  if (findProgram(join(folder, 'redis-server'))) return folder;
  await installFromCondaForge(
    prefix,
    [name],
    'install micromamba or conda, or name a folder that holds a redis-server',
  );
  return folder;
}
