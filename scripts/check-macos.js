// Compiles each source of the native core for macOS on Apple silicon, with clang and libc++. Nothing is linked or run.
import { mkdirSync } from 'node:fs';
import { basename, join } from 'node:path';
import { compilerFor, gypTarget } from './support/cross-compile.js';
import { allSucceed, main, root, say, ScriptError } from './support/shell.js';

await main(async () => {
  const { sources, xcode_settings } = gypTarget;
  const compiler = await compilerFor(`aarch64-macos.${xcode_settings.MACOSX_DEPLOYMENT_TARGET}`);
  const folder = join(root, 'build/macos');
  mkdirSync(folder, { recursive: true });
  const flags = ['-c', '-O0', '-g0', '-fno-sanitize=undefined'];
  const commands = sources.map((source) => [
    ...compiler,
    ...flags,
    source,
    '-o',
    join(folder, `${basename(source)}.o`),
  ]);
  if (!(await allSucceed(commands))) throw new ScriptError('the native core does not compile for macOS: see above');
  say(`${sources.length} sources compile for macOS`);
});
