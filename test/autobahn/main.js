// Started by run.sh, with a Python that has the suite installed and the cases to run, if not all.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { startEchoServer } from './echo-server.js';

// There is no section 8 or 11. Of 12 and 13, on compression, one case of each group runs unless more are asked for: the
// others repeat it with larger messages, and take many minutes.
const SECTIONS = [1, 2, 3, 4, 5, 6, 7, 9, 10].map((section) => `${section}.*`);
const COMPRESSION = [
  ...[1, 2, 3, 4, 5].map((group) => `12.${group}.4`),
  ...[1, 2, 3, 4, 5, 6, 7].map((group) => `13.${group}.4`),
];
const ALL_CASES = [...SECTIONS, ...COMPRESSION];
const ALL_CASES_COUNT = 313;
// NON-STRICT is within the RFC, and INFORMATIONAL marks the cases that it leaves open.
const PASSING = new Set(['OK', 'NON-STRICT', 'INFORMATIONAL']);
// The suite also hangs when no case matches.
const DEADLINE_MS = (process.argv.length > 3 ? 60 : 3) * 60_000;

const [python, ...chosen] = process.argv.slice(2);
const folder = resolve('build/autobahn');
const results = await runSuite(chosen.length > 0 ? chosen : ALL_CASES);

const failures = results.filter(
  ([, { behavior, behaviorClose }]) => !PASSING.has(behavior) || !PASSING.has(behaviorClose),
);
for (const [name, { behavior, behaviorClose }] of failures) console.log(`${name}: ${behavior}, close ${behaviorClose}`);
const counts = {};
for (const [, { behavior }] of results) counts[behavior] = (counts[behavior] ?? 0) + 1;
console.log(`${results.length} cases, ${failures.length} failed`, counts, `Report: ${folder}/index.html`);

const isComplete = results.length >= (chosen.length > 0 ? 1 : ALL_CASES_COUNT);
if (!isComplete) console.log('Too few cases ran.');
process.exitCode = failures.length === 0 && isComplete ? 0 : 1;

/** Resolves with `[name, result]` per case. The suite exits with 0 whatever happens, so only its report tells. */
async function runSuite(cases) {
  const server = await startEchoServer();
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const spec = { outdir: folder, servers: [{ agent: 'millrace', url: server.url }], cases };
  writeFileSync(`${folder}/spec.json`, JSON.stringify(spec));

  const args = ['-m', 'autobahntestsuite.wstest', '--mode', 'fuzzingclient', '--spec', `${folder}/spec.json`];
  const suite = spawn(python, args, { stdio: ['ignore', 'ignore', 'inherit'], timeout: DEADLINE_MS });
  const [code, signal] = await once(suite, 'close');
  await server.close();
  if (code !== 0) throw new Error(`The suite ended with ${signal ?? code}`);
  return Object.entries(JSON.parse(readFileSync(`${folder}/index.json`, 'utf8')).millrace ?? {});
}
