import { findProgram, say, ScriptError, succeeds } from './shell.js';

/**
 * Makes an environment with packages from conda-forge.
 * @param {string} prefix Its folder.
 * @param {string[]} packages With their versions.
 * @param {string} advice What to do if there is no installer.
 * @param {string} [platform] Another than this machine's, such as `win-64`.
 */
export async function installFromCondaForge(prefix, packages, advice = 'install micromamba or conda', platform) {
  const installer = ['micromamba', 'mamba', 'conda'].find((program) => findProgram(program));
  if (!installer) throw new ScriptError(advice);
  say(`installing ${packages.join(' and ')} into ${prefix}`);
  const channel = ['--override-channels', '--channel', 'conda-forge', ...(platform ? ['--platform', platform] : [])];
  if (await succeeds([installer, 'create', '--yes', '--quiet', '--prefix', prefix, ...channel, ...packages])) return;
  throw new ScriptError(`${packages.join(' and ')} could not be installed: see above`);
}
