// Usage: node scripts/lint.js [js | native]. Runs every check, also after one fails, so that one run shows all findings.
import { clangFormat, clangTidy, oxlint, prettier } from './support/checks.js';
import { generateCodec } from './support/codec.js';
import { installDependencies } from './support/dependencies.js';
import { allSucceed, main, ScriptError } from './support/shell.js';

await main(async () => {
  const [part] = process.argv.slice(2);
  if (part !== undefined && part !== 'js' && part !== 'native') throw new ScriptError('usage: lint.js [js | native]');
  await installDependencies();
  await generateCodec();

  const commands = [
    ...(part === 'native' ? [] : [...oxlint(), prettier('--check')]),
    ...(part === 'js' ? [] : [clangFormat('--check'), ...clangTidy()]),
  ];
  if (!(await allSucceed(commands))) throw new ScriptError('lint failed: see above. "npm run format" mends the layout');
});
