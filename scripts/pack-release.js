// Usage: node scripts/pack-release.js [folder]. Packs the tarball of `npm pack`, adds the native core for Linux arm64,
// and prints its path.
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { compilerFor, gypTarget } from './support/cross-compile.js';
import { main, root, say, ScriptError, succeeds } from './support/shell.js';
import { buildIfStale } from './support/staleness.js';

/** The newest symbols that a binary may need from the system. They are those that LMDB's binary for x64 needs. */
const NEWEST_SYMBOLS = { GLIBC: '2.34', GLIBCXX: '3.4.29' };
/** The oldest glibc that Node's own binaries run on. The C++ library is linked in. */
const ARM64_TARGET = 'aarch64-linux-gnu.2.28';
const ARM64_ADDON = 'build/linux-arm64/millrace.node';

const stage = join(root, 'build/release-tarball');
const prebuilt = (/** @type {string} */ arch) =>
  join(stage, `package/prebuilds/linux-${arch}/millrace.napi.glibc.node`);

await main(async () => {
  rmSync(stage, { recursive: true, force: true });
  mkdirSync(stage, { recursive: true });
  await run(['npm', 'pack', '--silent', '--pack-destination', stage]);
  const [name = ''] = readdirSync(stage);
  await run(['tar', '-xzf', join(stage, name), '-C', stage]);
  if (!existsSync(prebuilt('x64'))) throw new ScriptError('pack a release on Linux x64 with glibc and a C++ compiler');
  checkSymbolVersions(prebuilt('x64'));

  const inputs = ['binding.gyp', 'src/native', 'node_modules/node-addon-api/package.json', 'scripts'];
  await buildIfStale({ inputs, output: ARM64_ADDON, stamp: `${ARM64_ADDON}.stamp` }, compileForArm64);
  cpSync(join(root, ARM64_ADDON), prebuilt('arm64'));
  checkSymbolVersions(prebuilt('arm64'));

  const tarball = resolve(process.argv[2] ?? root, name);
  await run(['tar', '-czf', tarball, '--owner=0', '--group=0', '--numeric-owner', '-C', stage, 'package']);
  console.log(tarball);
});

async function compileForArm64() {
  const compiler = await compilerFor(ARM64_TARGET);
  say('compiling the native core for Linux arm64');
  mkdirSync(dirname(join(root, ARM64_ADDON)), { recursive: true });
  await run([...compiler, '-O3', '-flto', '-fPIC', '-shared', '-s', ...gypTarget.sources, '-o', ARM64_ADDON]);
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
