import { findProgram, say, ScriptError, succeeds } from './shell.js';
import { installAdvice } from './system-packages.js';

/**
 * Unpacks one wheel from PyPI into `folder`.
 * @param {string} folder
 * @param {string} requirement The package, with its version.
 * @param {string[]} flags For pip.
 */
export async function installFromPyPi(folder, requirement, flags = []) {
  if (!findProgram('pip3')) throw new ScriptError(`pip3 is missing. ${installAdvice('pip3')}`);
  say(`installing ${requirement} into ${folder}`);
  const install = ['pip3', 'install', '--quiet', '--disable-pip-version-check', '--no-deps', '--only-binary=:all:'];
  if (await succeeds([...install, ...flags, '--target', folder, requirement])) return;
  throw new ScriptError(`${requirement} could not be installed: see above`);
}
