// What `millrace build` runs. An installed package has no development dependencies, so it uses npm's own node-gyp.
import { compileAddon } from './support/addon.js';
import { findProgram, main, ScriptError } from './support/shell.js';

await main(async () => {
  const nodeGyp = findProgram('node-gyp');
  if (!nodeGyp) throw new ScriptError('node-gyp is not on PATH. npm brings it: run "npx millrace build"');
  await compileAddon([nodeGyp]);
});
