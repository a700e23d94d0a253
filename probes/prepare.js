// Builds the benchmarks' own programs, and installs what they need.
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildReleased } from '../scripts/support/released.js';
import { findProgram, packageProgram, root, say, ScriptError, succeeds } from '../scripts/support/shell.js';
import { buildIfStale } from '../scripts/support/staleness.js';
import { installAdvice, installIfAllowed } from '../scripts/support/system-packages.js';

export async function buildProbes() {
  if (process.platform !== 'linux') throw new ScriptError('the benchmarks need Linux: they use epoll and /proc');
  mkdirSync(join(root, 'build/probes/bin'), { recursive: true });
  await Promise.all([
    compileTool('load', { libraries: ['-lssl', '-lcrypto'] }),
    compileTool('floor', { borrowed: ['probes/load/encoding.h'] }),
  ]);
  if (!(await succeeds([...packageProgram('typescript', 'tsc'), '--project', 'probes']))) {
    throw new ScriptError('the benchmarks did not compile: see the errors above');
  }
}

/** @type {import('./servers/system-under-test.ts').Install} */
export async function install(requirement) {
  if (requirement === 'released') return buildReleased();
  if (requirement === 'peer-packages') return installPackages('probes/peers');
  if (requirement === 'zero-packages') return installPackages('probes/zero');
  if (requirement === 'chart-packages') return installPackages('probes/report');
  if (requirement === 'centrifugo' || requirement === 'nats-server') return installGoProgram(requirement);
  if (!findProgram(requirement)) await installIfAllowed(requirement);
  if (!findProgram(requirement)) throw new ScriptError(`${requirement} is not on PATH. ${installAdvice(requirement)}`);
}

/** @param {string} name Systems' package managers lack these programs, or have old versions. */
async function installGoProgram(name) {
  const [list, output] = ['probes/peers/go-programs.json', `build/probes/bin/${name}`];
  await buildIfStale({ inputs: [list], output, stamp: `${output}.stamp` }, async () => {
    const pinned = JSON.parse(readFileSync(join(root, list), 'utf8'))[name];
    if (!findProgram('go')) throw new ScriptError(`${name} is built with Go, and go is not on PATH`);
    say(`building ${name} ${pinned.version}, which can take minutes`);
    const command = ['go', 'install', `${pinned.package}@v${pinned.version}`];
    if (!(await succeeds(['env', `GOBIN=${join(root, 'build/probes/bin')}`, ...command]))) {
      throw new ScriptError(`go could not build ${name}: see the errors above`);
    }
  });
}

/** @param {string} folder It has packages of its own, which the project's install leaves out. */
async function installPackages(folder) {
  const step = {
    inputs: [`${folder}/package-lock.json`],
    output: `${folder}/node_modules/.package-lock.json`,
    stamp: `${folder}/node_modules/.stamp`,
  };
  await buildIfStale(step, async () => {
    say(`installing the packages of ${folder}`);
    if (!(await succeeds(['npm', 'ci', `--prefix=${folder}`, '--ignore-scripts', '--no-audit', '--no-fund']))) {
      throw new ScriptError(`npm could not install the packages of ${folder}`);
    }
  });
}

/**
 * @param {string} name A folder of C++ sources.
 * @param {object} needs
 * @param {string[]} [needs.borrowed] Files that it includes from elsewhere.
 * @param {string[]} [needs.libraries] Flags for the linker.
 */
async function compileTool(name, { borrowed = [], libraries = [] }) {
  const folder = `probes/${name}`;
  const output = `build/probes/bin/${name}`;
  await buildIfStale({ inputs: [folder, ...borrowed], output, stamp: `${output}.stamp` }, async () => {
    say(`compiling ${folder}`);
    const sources = readdirSync(join(root, folder)).filter((file) => file.endsWith('.cpp'));
    const compiler = (process.env.CXX || 'g++').split(' ');
    const command = [...compiler, '-std=c++20', '-O3', '-o', output, ...sources.map((file) => join(folder, file))];
    if (!(await succeeds([...command, ...libraries])))
      throw new ScriptError(`${folder} did not compile: see the errors above`);
  });
}
