import { opendirSync } from 'node:fs';
import { availableParallelism, getPriority, setPriority } from 'node:os';
import { setFlagsFromString } from 'node:v8';

/** Node starts these right after the main thread: one for V8's timers, and four that compile and collect garbage. */
const V8_THREADS = 5;
/** At this many steps of niceness, the four together get under a third of a busy core. */
const NICENESS = 10;
const MAX_NICENESS = 19;
/** The pauses in which the main thread would otherwise wait for the others. */
const PARALLEL_FLAGS = ['scavenge', 'compaction', 'pointer-update'];

/**
 * Lowers the priority of V8's background threads, if the process has only one core. Whenever new code gets hot they all
 * compile at once, and would leave the event loop a fifth of that core. Only Linux has a priority for each thread.
 */
export function favourEventLoop(): void {
  if (process.platform !== 'linux' || availableParallelism() > 1) return;
  for (const flag of PARALLEL_FLAGS) setFlagsFromString(`--no-parallel-${flag}`);
  try {
    const priority = Math.min(getPriority() + NICENESS, MAX_NICENESS);
    for (const id of threadIds().slice(1, 1 + V8_THREADS)) setPriority(id, priority);
  } catch {
    // A sandbox may hide /proc or forbid the call. The node then works as it would otherwise.
  }
}

/** In the order in which the threads started, which `readdirSync` would lose by sorting. */
function threadIds(): number[] {
  const folder = opendirSync('/proc/self/task');
  const ids = [];
  for (let entry = folder.readSync(); entry; entry = folder.readSync()) ids.push(Number(entry.name));
  folder.closeSync();
  return ids;
}
