// Runs several mocha processes at once, since many tests mostly wait for a lease, a deadline or another process.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { packageProgram, root } from '../../scripts/support/shell.js';
import { SLOW_NOTICE, SLOW_TAG } from './slow.js';

const MAX_JOBS = 8;
/** The slowest folders start first, so that none is left running alone at the end. */
const SLOWEST_FOLDERS = /^test\/(faults|cluster|edge|history|access|adapters|released|cli|records)\//;
/** The slow tests of this folder check a guarantee in seconds, which holds only if the processes get their CPU time. */
const TIMED_FOLDER = 'test/freshness';
const COUNTS = /^(\d+) passed, (\d+) failed, (\d+) skipped\n$/m;

/** Every test file, by its path from the root. */
export function testFiles() {
  return readdirSync(join(root, 'test'), { recursive: true })
    .filter((file) => file.endsWith('.test.js'))
    .map((file) => `test/${file}`)
    .toSorted((a, b) => SLOWEST_FOLDERS.test(b) - SLOWEST_FOLDERS.test(a) || a.localeCompare(b));
}

/** The test files whose choices depend on TEST_SEED. */
export function seededFiles() {
  return testFiles().filter((file) => sourcesOf(file).has(join(import.meta.dirname, 'random.js')));
}

/**
 * The runs for one part of the tests in `files`: 'fast', 'slow' or 'all'. A run is `{ name, args, isAlone }`, with the
 * arguments of one mocha process. The files of a folder share a run, because loading and warming up a node costs more
 * than most tests do.
 */
export function runsFor(part, files) {
  // All the tests of a folder may belong to the other part.
  const tagged = ['--fgrep', SLOW_TAG, '--no-fail-zero'];
  const filter = { fast: [...tagged, '--invert'], slow: tagged, all: [] }[part];
  return [...new Set(files.map(dirname))].map((folder) => ({
    name: folder,
    args: [...filter, ...files.filter((file) => dirname(file) === folder)],
    isAlone: folder === TIMED_FOLDER && part !== 'fast',
  }));
}

/**
 * Executes `runs` and prints their output, or with `isQuiet` only that of failures, and then the totals. `env` adds to
 * this process's variables. Resolves with the names of the runs that failed.
 */
export async function runAll(runs, { env, isQuiet = false, areFast = false } = {}) {
  // Fast tests wait for much of their time. Slow ones compute, and would miss their deadlines with as many beside them.
  const jobs = Math.min(MAX_JOBS, availableParallelism() + (areFast ? 2 : 1));
  const results = [];
  const work = async (waiting) => {
    for (let run; (run = waiting.shift());) {
      const result = await runMocha(run, env);
      if (!isQuiet) console.log(result.text);
      results.push(result);
    }
  };
  const together = runs.filter(({ isAlone }) => !isAlone);
  await Promise.all(Array.from({ length: jobs }, () => work(together)));
  await work(runs.filter(({ isAlone }) => isAlone));

  for (const { text } of results) for (const [notice] of text.matchAll(SLOW_NOTICE)) console.log(notice);
  const bad = results.filter(({ isGood }) => !isGood);
  if (bad.length > 0) console.log(['These failed:\n', ...bad.map(({ text }) => text)].join('\n'));
  const total = (count) => results.reduce((sum, result) => sum + result[count], 0);
  console.log(`${total('passed')} passed, ${total('failed')} failed, ${total('skipped')} skipped`);
  return bad.map(({ name }) => name);
}

export function spawnMocha(args, options) {
  const [node, mocha] = packageProgram('mocha');
  return spawn(node, [mocha, ...args], { cwd: root, ...options });
}

async function runMocha({ name, args }, env) {
  const startedAt = performance.now();
  const child = spawnMocha(args, { env: { ...process.env, ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  const [code] = await once(child, 'close');

  // A run that ends without its counts has crashed, which is one failure.
  const [passed, failed, skipped] = COUNTS.exec(output)?.slice(1).map(Number) ?? [0, 1, 0];
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  const text = `${name} (${seconds} s)\n${output.replace(COUNTS, '').replace(/^\n+|\s+$/g, '')}\n`;
  return { name, text, passed, failed, skipped, isGood: code === 0 && failed === 0 };
}

/** The text of `file` and of all the test code that it imports, directly or not, by full path. */
function sourcesOf(file, sources = new Map()) {
  const path = resolve(root, file);
  if (sources.has(path) || path.startsWith(join(root, 'dist/'))) return sources;
  const source = readFileSync(path, 'utf8');
  sources.set(path, source);
  for (const [, relative] of source.matchAll(/^(?:import|export)\b[^;'(=]*'(\.[^']+)';/gm)) {
    sourcesOf(resolve(dirname(path), relative), sources);
  }
  return sources;
}
