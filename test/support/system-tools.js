import { findProgram, say } from '../../scripts/support/shell.js';
import { installAdvice, installIfAllowed } from '../../scripts/support/system-packages.js';

const TOOLS = ['redis-server', 'chromium', 'firefox', 'clang++', 'nginx', 'openssl', 'pip3'];
const OTHER_NAMES = {
  chromium: ['chromium-browser', 'google-chrome', '/Applications/Google Chrome.app/Contents/MacOS/Google Chrome'],
  firefox: ['firefox-esr', '/Applications/Firefox.app/Contents/MacOS/firefox'],
};

/** Tool → promise of whether it can be used. A run tries each install once. */
const availability = new Map();

/** The full path of a tool, if it is installed. */
export function findTool(tool) {
  return [tool, ...(OTHER_NAMES[tool] ?? [])].map(findProgram).find(Boolean);
}

/** Call first in a `describe`: installs `tool` if it is missing and that is allowed, or else skips the suite. */
export function needs(tool) {
  before(`find ${tool}`, async function () {
    this.timeout(10 * 60_000);
    if (!availability.has(tool)) availability.set(tool, obtain(tool));
    if (!(await availability.get(tool))) this.skip();
  });
}

/**
 * Installs every missing tool before test files run in parallel, since a package manager serves one caller at a time.
 */
export async function installMissingTools() {
  for (const tool of TOOLS) if (!findTool(tool)) await installIfAllowed(tool);
}

async function obtain(tool) {
  if (!findTool(tool)) await installIfAllowed(tool);
  if (findTool(tool)) return true;
  say(`${tool} is missing, so the tests that need it are skipped. ${installAdvice(tool)}`);
  return false;
}
