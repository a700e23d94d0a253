// The programs that npm cannot supply, and how each system's package manager installs them.
import { spawnSync } from 'node:child_process';
import { findProgram, say, succeeds } from './shell.js';

/** @typedef {'apt-get' | 'dnf' | 'apk' | 'pacman' | 'brew'} Manager */
/** @typedef {keyof typeof PACKAGES} Tool */

/** @type {Record<Manager, string[]>} The commands that come before the names of the packages. */
const INSTALL = {
  'apt-get': ['apt-get update', 'apt-get install -y --no-install-recommends'],
  dnf: ['dnf install -y'],
  apk: ['apk add'],
  pacman: ['pacman -S --needed --noconfirm'],
  brew: ['brew install'],
};

/** @satisfies {Record<string, Partial<Record<Manager, string>>>} */
const PACKAGES = {
  compiler: {
    'apt-get': 'g++ make python3',
    dnf: 'gcc-c++ make python3',
    apk: 'g++ make python3',
    pacman: 'gcc make python',
  },
  'redis-server': { 'apt-get': 'redis-server', dnf: 'redis', apk: 'redis', pacman: 'redis', brew: 'redis' },
  chromium: { 'apt-get': 'chromium', dnf: 'chromium', apk: 'chromium', pacman: 'chromium', brew: 'google-chrome' },
  firefox: { 'apt-get': 'firefox-esr', dnf: 'firefox', apk: 'firefox', pacman: 'firefox', brew: 'firefox' },
  'clang++': {
    'apt-get': 'clang libclang-rt-dev',
    dnf: 'clang compiler-rt',
    apk: 'clang compiler-rt',
    pacman: 'clang',
  },
  wasm32: {
    'apt-get': 'clang-19 lld-19 wasi-libc libc++-19-dev-wasm32 libc++abi-19-dev-wasm32 libclang-rt-19-dev-wasm32',
  },
  nginx: { 'apt-get': 'nginx', dnf: 'nginx', apk: 'nginx', pacman: 'nginx', brew: 'nginx' },
  openssl: { 'apt-get': 'openssl', dnf: 'openssl', apk: 'openssl', pacman: 'openssl', brew: 'openssl' },
  pip3: { 'apt-get': 'python3-pip', dnf: 'python3-pip', apk: 'py3-pip', pacman: 'python-pip', brew: 'python' },
  'clang-format': { 'apt-get': 'clang-format', dnf: 'clang-tools-extra', pacman: 'clang', brew: 'clang-format' },
  'clang-tidy': { 'apt-get': 'clang-tidy', dnf: 'clang-tools-extra', pacman: 'clang', brew: 'llvm' },
};

/**
 * A sentence that tells the reader how to install `tool` on this system.
 * @param {Tool} tool
 */
export function installAdvice(tool) {
  if (tool === 'compiler' && process.platform === 'darwin') return 'Install it with: xcode-select --install';
  const commands = installCommands(tool);
  return commands ? `Install it with: ${commands.join(' && ')}` : "Install it with your system's package manager.";
}

/**
 * Installs `tool`, saying so first, unless that needs a password or MILLRACE_INSTALL_TOOLS is `false`.
 * @param {Tool} tool
 */
export async function installIfAllowed(tool) {
  const commands = installCommands(tool);
  if (!commands || process.env.MILLRACE_INSTALL_TOOLS === 'false') return;
  if (commands.some((command) => command.startsWith('sudo ')) && spawnSync('sudo', ['-n', 'true']).status !== 0) return;

  say(`${tool} is missing. Installing it with: ${commands.join(' && ')}`);
  for (const command of commands) {
    if (!(await succeeds(command.split(' ')))) return;
  }
}

/** @param {Tool} tool */
function installCommands(tool) {
  /** @type {Partial<Record<Manager, string>>} */
  const packages = PACKAGES[tool];
  const manager = /** @type {Manager[]} */ (Object.keys(packages)).find(findProgram);
  if (!manager) return undefined;
  const sudo = manager === 'brew' || process.getuid?.() === 0 ? '' : 'sudo ';
  return INSTALL[manager].map((step, index, { length }) =>
    index === length - 1 ? `${sudo}${step} ${packages[manager]}` : `${sudo}${step}`,
  );
}
