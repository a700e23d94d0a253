// What `millrace build` runs. An installed package has no development dependencies, so it uses npm's own node-gyp.
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { compileAddon, PACKED_GYP_FILE } from './support/addon.js';
import { findProgram, main, root, ScriptError } from './support/shell.js';

await main(async () => {
  const nodeGyp = findProgram('node-gyp');
  if (!nodeGyp) throw new ScriptError('node-gyp is not on PATH. npm brings it: run "npx millrace build"');
  const gypFile = join(root, 'binding.gyp');
  if (!existsSync(gypFile)) cpSync(join(root, PACKED_GYP_FILE), gypFile);
  await compileAddon([nodeGyp]);
});
