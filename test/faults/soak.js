// npm run soak -- [--minutes 20] [--seed n] [--faults killNode,failOver]
import { randomInt } from 'node:crypto';
import { Command, InvalidArgumentError } from 'commander';
import { checkMemory, quarterMedians } from './checker/memory.js';
import { FAULTS, playSchedule } from './schedule.js';

const { minutes, seed, faults } = new Command('npm run soak --')
  .description('Play faults on a loaded cluster until the time is up, checking each round, and then check its memory.')
  .option('--minutes <number>', 'how long to run', parsePositive, 20)
  .option('--seed <number>', 'fixes the order, victims and timing of the faults', parsePositive, randomInt(1, 1e6))
  .option('--faults <names>', 'which to play, with commas between', parseFaults, Object.keys(FAULTS))
  .parse()
  .opts();

function parsePositive(text) {
  if (Number(text) > 0 && Number(text) < Infinity) return Number(text);
  throw new InvalidArgumentError('It must be a number above 0.');
}

function parseFaults(text) {
  const names = text.split(',');
  if (names.every((name) => Object.hasOwn(FAULTS, name))) return names;
  throw new InvalidArgumentError(`The faults are ${Object.keys(FAULTS).join(', ')}.`);
}

const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
const printRow = (cells) => console.log(cells.map((cell, at) => String(cell).padStart(at === 1 ? 19 : 10)).join(' '));

// Exiting ends the rig's processes.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

console.log(
  `Seed ${seed}, ${minutes} minutes. The last columns are resident MB; * marks a host that is never restarted.`,
);
const startedAt = performance.now();
const totals = { rounds: 0 };
/** Resident bytes after each round, by the name of a host that is spared. */
const samples = new Map();
let slowestGhostMs = 0;

for await (const { fault, counts, rig } of playSchedule({ seed, faults, sparesHosts: true })) {
  const { ghostMs, ...work } = counts;
  const seconds = (performance.now() - startedAt) / 1000;
  if (totals.rounds++ === 0) {
    const hosts = rig.hosts.map((host) => host.name + (rig.spared.includes(host) ? '*' : ''));
    printRow(['seconds', 'fault', ...Object.keys(work), 'ghost ms', ...hosts, 'checker']);
    for (const { name } of rig.spared) samples.set(name, []);
  }
  const memory = [...rig.hosts.map(({ residentBytes }) => residentBytes), process.memoryUsage.rss()];
  printRow([seconds.toFixed(0), fault, ...Object.values(work), ghostMs ?? '', ...memory.map(megabytes)]);

  for (const [name, count] of Object.entries(work)) totals[name] = (totals[name] ?? 0) + count;
  for (const { name, residentBytes } of rig.spared) samples.get(name).push(residentBytes);
  slowestGhostMs = Math.max(slowestGhostMs, ghostMs ?? 0);
  if (seconds >= minutes * 60) break;
}

console.log('No guarantee was broken.', { ...totals, slowestGhostMs });
for (const [name, bytes] of samples) {
  console.log(`${name}, median MB by quarter: ${quarterMedians(bytes).map(megabytes).join(', ')}`);
}
const violations = [...samples].flatMap(([name, bytes]) => checkMemory(name, bytes));
console.log(violations.join('\n') || 'Memory is flat.');
process.exitCode = violations.length > 0 ? 1 : 0;
