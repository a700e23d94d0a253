import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { SEED } from '../support/random.js';
import { needs } from '../support/system-tools.js';
import { compile, COMPILE_MS, run } from './compile.js';

const NEEDS_NODE = new Set(['binding', 'commands', 'hub', 'socket-transport', 'tls-binding', 'tls-transport']);
const sourcesIn = (folder) => readdirSync(join(import.meta.dirname, folder)).filter((file) => file.endsWith('.cc'));

describe('the core under sanitizers @slow', () => {
  const suites = sourcesIn('.').filter((file) => file.endsWith('.test.cc'));
  let program;

  needs('clang++');
  before('compile', async function () {
    this.timeout(COMPILE_MS);
    const parts = sourcesIn('../../src/native').map((file) => file.replace(/\.cc$/, ''));
    program = await compile('main.cc', {
      parts: parts.filter((part) => !NEEDS_NODE.has(part)),
      extras: suites,
      flags: ['-lz'],
    });
  });

  for (const suite of suites) {
    const source = readFileSync(join(import.meta.dirname, suite), 'utf8');
    const titles = [...source.matchAll(/const Test \w+\(\s*"(.+?)",/g)].map(([, title]) => title);
    assert.equal(titles.length, source.match(/\bTest\b/g).length, `A title in ${suite} is not one plain string`);

    describe(suite.replace('.test.cc', ''), () => {
      for (const title of titles) it(title, () => run(program, [title], { env: { ...process.env, TEST_SEED: SEED } }));
    });
  }
});
