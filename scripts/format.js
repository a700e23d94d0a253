// Rewrites every file in the project's layout.
import { clangFormat, prettier } from './support/checks.js';
import { installDependencies } from './support/dependencies.js';
import { main, ScriptError, succeeds } from './support/shell.js';

await main(async () => {
  await installDependencies();
  const results = [await succeeds(prettier('--write')), await succeeds(clangFormat('--write'))];
  if (results.includes(false)) throw new ScriptError('some files could not be formatted: see above');
});
