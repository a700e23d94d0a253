// Usage: node scripts/pack-release.js [folder]. Packs the tarball of `npm pack`, adds the native core for Linux arm64
// and for musl, and prints its path.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { ADDON_INPUTS } from './support/addon.js';
import { compilerFor, gypTarget } from './support/cross-compile.js';
import { main, root, say, ScriptError, succeeds } from './support/shell.js';
import { buildIfStale } from './support/staleness.js';

/** The newest symbols that a binary may need from the system. They are those that LMDB's binary for x64 needs. */
const NEWEST_SYMBOLS = { GLIBC: '2.34', GLIBCXX: '3.4.29' };
/** The binaries that are cross-compiled, with their C++ library linked in. Node itself needs glibc 2.28. */
const CROSS_COMPILED = [
  { target: 'aarch64-linux-gnu.2.28', file: 'linux-arm64/millrace.napi.glibc.node' },
  { target: 'x86_64-linux-musl', file: 'linux-x64/millrace.napi.musl.node' },
];

const stage = join(root, 'build/release-tarball');
const prebuilds = join(stage, 'package/prebuilds');

await main(async () => {
  rmSync(stage, { recursive: true, force: true });
  mkdirSync(stage, { recursive: true });
  await run(['npm', 'pack', '--silent', '--pack-destination', stage]);
  const [name = ''] = readdirSync(stage);
  await run(['tar', '-xzf', join(stage, name), '-C', stage]);
  const own = join(prebuilds, 'linux-x64/millrace.napi.glibc.node');
  if (!existsSync(own)) throw new ScriptError('pack a release on Linux x64 with glibc and a C++ compiler');
  checkSymbolVersions(own);

  for (const { target, file } of CROSS_COMPILED) cpSync(await crossCompile(target), join(prebuilds, file));

  const tarball = resolve(process.argv[2] ?? root, name);
  await run(['tar', '-czf', tarball, '--owner=0', '--group=0', '--numeric-owner', '-C', stage, 'package']);
  console.log(tarball);
});

/**
 * Returns the binary's path.
 * @param {string} target
 */
async function crossCompile(target) {
  const output = `build/${target}/millrace.node`;
  const inputs = [...ADDON_INPUTS, 'scripts/pack-release.js', 'scripts/support/cross-compile.js'];
  await buildIfStale({ inputs, output, stamp: `${output}.stamp` }, async () => {
    const compiler = await compilerFor(target);
    say(`compiling the native core for ${target}`);
    mkdirSync(dirname(join(root, output)), { recursive: true });
    await run([...compiler, '-O3', '-flto', '-fPIC', '-shared', '-s', ...gypTarget.sources, '-o', output]);
  });
  return join(root, output);
}

/**
 * A binary that was compiled on a newer system may not load on the systems that the manual names.
 * @param {string} binary
 */
function checkSymbolVersions(binary) {
  const text = readFileSync(binary, 'latin1');
  for (const [library, newest] of Object.entries(NEWEST_SYMBOLS)) {
    for (const [symbol, version = ''] of text.matchAll(new RegExp(`${library}_([\\d.]+)`, 'g'))) {
      if (version.localeCompare(newest, 'en', { numeric: true }) <= 0) continue;
      throw new ScriptError(`${binary} needs ${symbol}, which is newer than ${newest}: pack on an older system`);
    }
  }
}

/** @param {string[]} command */
async function run(command) {
  if (!(await succeeds(command))) throw new ScriptError(`${command.slice(0, 2).join(' ')} failed: see above`);
}
