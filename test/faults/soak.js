// npm run soak -- [--minutes 20] [--seed n] [--property-runs 3] [--faults killNode,failOver]
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { runAll, seededFiles } from '../support/runner.js';
import { checkMemory, quarterMedians } from './checker/memory.js';
import { SeededRandom } from './seeded-random.js';
import { FAULTS, needsRedisCluster, runSchedule } from './schedule.js';

const { minutes, seed, propertyRuns, faults } = new Command('npm run soak --')
  .description('Run the property tests with fresh seeds. Then run faults on a loaded cluster, and check its memory.')
  .option('--minutes <number>', 'how long to run faults', parsePositive, 20)
  .option(
    '--seed <number>',
    'fixes the seeds of the property tests, and every choice of the faults',
    parsePositive,
    randomInt(1, 1e6),
  )
  .option('--property-runs <number>', 'how many seeds to try the property tests with', parseCount, 3)
  .option('--faults <names>', 'which to run, with commas between', parseFaults, Object.keys(FAULTS))
  .parse()
  .opts();

function parsePositive(text) {
  if (Number(text) > 0 && Number(text) < Infinity) return Number(text);
  throw new InvalidArgumentError('It must be a number above 0.');
}

function parseCount(text) {
  if (/^\d+$/.test(text)) return Number(text);
  throw new InvalidArgumentError('It must be a whole number.');
}

function parseFaults(text) {
  const names = text.split(',');
  if (names.every((name) => Object.hasOwn(FAULTS, name))) return names;
  throw new InvalidArgumentError(`The faults are ${Object.keys(FAULTS).join(', ')}.`);
}

const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
const printRow = (cells) => console.log(cells.map((cell, at) => String(cell).padStart(at === 1 ? 25 : 11)).join(' '));

// The exit handler of support/processes.js kills the cluster's processes.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

console.log(`Seed ${seed}. To repeat this soak, add --seed ${seed}`);

// The fault rounds are left out here, because they follow below.
const propertyTests = seededFiles()
  .filter((file) => !file.startsWith('test/faults/'))
  .map((file) => ({ name: file, args: [file] }));
const testSeeds = new SeededRandom(seed, 'property tests');
for (let run = 0; run < propertyRuns; run++) {
  const testSeed = testSeeds.between(1, 2 ** 31 - 1);
  console.log(`Property tests with TEST_SEED=${testSeed}`);
  const failedFiles = await runAll(propertyTests, { env: { TEST_SEED: testSeed }, isQuiet: true });
  for (const file of failedFiles) console.log(`To replay: TEST_SEED=${testSeed} npm test -- ${file}`);
  if (failedFiles.length > 0) process.exit(1);
}

console.log(`Faults for ${minutes} minutes. The last columns are resident MB; * marks a host that is never restarted.`);
const startedAt = performance.now();
const totals = { rounds: 0 };
/** Resident memory in bytes after each round, by the name of each long-lived host. */
const samples = new Map();
let maxCleanupMs = 0;

/** Runs `chosen` on a cluster of their own, whose hosts have `mark` after their names in the summary. */
async function soak(chosen, mark) {
  if (chosen.length === 0) return;
  for await (const { fault, counts, cluster } of runSchedule({ seed, faults: chosen, hasLongLivedHosts: true })) {
    const { cleanupMs, ...work } = counts;
    const seconds = (performance.now() - startedAt) / 1000;
    if (totals.rounds++ === 0) {
      const hosts = cluster.hosts.map((host) => host.name + (cluster.longLived.includes(host) ? '*' : ''));
      printRow(['seconds', 'fault', ...Object.keys(work), 'cleanup ms', ...hosts, 'checker']);
    }
    const memory = [...cluster.hosts.map(({ residentBytes }) => residentBytes), process.memoryUsage.rss()];
    printRow([seconds.toFixed(0), fault, ...Object.values(work), cleanupMs ?? '', ...memory.map(megabytes)]);

    for (const [name, count] of Object.entries(work)) totals[name] = (totals[name] ?? 0) + count;
    for (const { name, residentBytes } of cluster.longLived) {
      samples.set(name + mark, [...(samples.get(name + mark) ?? []), residentBytes]);
    }
    maxCleanupMs = Math.max(maxCleanupMs, cleanupMs ?? 0);
    if (seconds >= minutes * 60) break;
  }
}

// Both run for the whole time, since memory takes minutes to level off.
const onOnePrimary = faults.filter((fault) => !needsRedisCluster(fault));
await Promise.all([soak(onOnePrimary, ''), soak(faults.filter(needsRedisCluster), ' on Redis Cluster')]);

console.log('No guarantee was broken.', { ...totals, maxCleanupMs });
for (const [name, bytes] of samples) {
  console.log(`${name}, median MB by quarter: ${quarterMedians(bytes).map(megabytes).join(', ')}`);
}
const violations = [...samples].flatMap(([name, bytes]) => checkMemory(name, bytes));
console.log(violations.join('\n') || 'Memory is flat.');
process.exitCode = violations.length > 0 ? 1 : 0;
