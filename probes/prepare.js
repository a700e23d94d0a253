// Builds the benchmarks' own programs, and installs what they need.
import { mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { buildReleased } from '../scripts/support/released.js';
import { findProgram, packageProgram, root, say, ScriptError, succeeds } from '../scripts/support/shell.js';
import { buildIfStale } from '../scripts/support/staleness.js';
import { installAdvice, installIfAllowed } from '../scripts/support/system-packages.js';

export async function buildProbes() {
  if (process.platform !== 'linux') throw new ScriptError('the benchmarks need Linux: they use epoll and /proc');
  mkdirSync(join(root, 'build/probes/bin'), { recursive: true });
  await Promise.all([compileTool('load'), compileTool('floor', ['probes/load/encoding.h'])]);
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
  if (requirement === 'centrifugo') {
    // No system's package manager has it.
    if (findProgram(requirement)) return;
    throw new ScriptError("centrifugo is not on PATH. Install version 6 from its makers' releases or source.");
  }
  if (!findProgram(requirement)) await installIfAllowed(requirement);
  if (!findProgram(requirement)) throw new ScriptError(`${requirement} is not on PATH. ${installAdvice(requirement)}`);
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
 * @param {string[]} borrowed Files that it includes from elsewhere.
 */
async function compileTool(name, borrowed = []) {
  const folder = `probes/${name}`;
  const output = `build/probes/bin/${name}`;
  await buildIfStale({ inputs: [folder, ...borrowed], output, stamp: `${output}.stamp` }, async () => {
    say(`compiling ${folder}`);
    const sources = readdirSync(join(root, folder)).filter((file) => file.endsWith('.cpp'));
    const compiler = (process.env.CXX || 'g++').split(' ');
    const command = [...compiler, '-std=c++20', '-O3', '-o', output, ...sources.map((file) => join(folder, file))];
    if (!(await succeeds(command))) throw new ScriptError(`${folder} did not compile: see the errors above`);
  });
}
