// With arguments, this is mocha. Without, it runs every test file in a mocha of its own, several at a time, since most
// tests spend their time waiting for a lease, a deadline or another process. The features' files run again at each door.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { packageProgram, root } from '../scripts/support/shell.js';
import { findTool, installMissingTools } from './support/system-tools.js';

const JOBS = Math.min(8, availableParallelism() + 1);
/** The longest files start first, so that none is left running alone at the end. */
const LONGEST = /^test\/(faults|cluster|edge|dashboard)\//;
const FEATURES = /^test\/(events|records|rpc|presence|listen|access|client|history)\//;
/** These start no node of `startNode`'s, or mostly test something else. */
const DOORLESS = /\/(properties|todo-example|coverage|transfer|cluster)\.test/;
/** The tested build of uWebSockets.js is for Node 20. On another, `test/doors` reports its suites as skipped. */
const DOORS = process.versions.node.startsWith('20.') ? ['tls', 'uws'] : ['tls'];
const COUNTS = /^(\d+) passed, (\d+) failed, (\d+) skipped\n$/m;

const [node, mocha] = packageProgram('mocha');
const args = process.argv.slice(2);

if (args.length > 0) {
  const [code] = await once(spawn(node, [mocha, ...args], { cwd: root, stdio: 'inherit' }), 'close');
  process.exitCode = code ?? 1;
} else {
  await installMissingTools();
  const files = testFiles();
  report(await runAll([...runsAtDoors(files), ...files.map((file) => [file])]));
}

function testFiles() {
  return readdirSync(join(root, 'test'), { recursive: true })
    .filter((file) => file.endsWith('.test.js'))
    .map((file) => `test/${file}`)
    .toSorted((a, b) => LONGEST.test(b) - LONGEST.test(a) || a.localeCompare(b));
}

function runsAtDoors(files) {
  const features = files.filter((file) => FEATURES.test(file) && !DOORLESS.test(file));
  const doors = DOORS.filter((door) => door !== 'tls' || findTool('openssl'));
  return doors.map((door) => [`--require=./test/doors/through-${door}.js`, ...features]);
}

async function runAll(waiting) {
  const results = [];
  const work = async () => {
    for (let run; (run = waiting.shift());) results.push(await runMocha(run));
  };
  await Promise.all(Array.from({ length: JOBS }, work));
  return results;
}

async function runMocha(run) {
  const startedAt = performance.now();
  const child = spawn(node, [mocha, ...run], { cwd: root, stdio: ['ignore', 'pipe', 'pipe'] });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (output += text));
  const [code] = await once(child, 'close');

  // A file that ends without its counts has crashed, which is one failure.
  const [passed, failed, skipped] = COUNTS.exec(output)?.slice(1).map(Number) ?? [0, 1, 0];
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  const text = `${run[0]} (${seconds} s)\n${output.replace(COUNTS, '').replace(/^\n+|\s+$/g, '')}\n`;
  console.log(text);
  return { text, passed, failed, skipped, isGood: code === 0 && failed === 0 };
}

function report(results) {
  const bad = results.filter(({ isGood }) => !isGood);
  if (bad.length > 0) console.log(['These files failed:\n', ...bad.map(({ text }) => text)].join('\n'));
  const total = (count) => results.reduce((sum, result) => sum + result[count], 0);
  console.log(`${total('passed')} passed, ${total('failed')} failed, ${total('skipped')} skipped`);
  process.exitCode = bad.length > 0 ? 1 : 0;
}
