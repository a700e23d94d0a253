// Tells a node's own stalls from the time that the scheduler gave to others on its core, such as V8's threads or Redis.
import { openSync, readFileSync, readSync, writeSync } from 'node:fs';

const SAMPLE_MS = 5;
/** Shorter delays are not logged. */
const MIN_STALL_MS = 5;

/** A delay of the event loop. It ended `atMs`, by `monotonicMs`, and for `preemptedMs` of it the thread had no core. */
interface Stall {
  readonly atMs: number;
  readonly ms: number;
  readonly preemptedMs: number;
}

/** The same clock in every process, and in CPU profiles. */
export const monotonicMs = (): number => Number(process.hrtime.bigint()) / 1e6;

/** Runs inside a measured node, and appends a line to `path` for each stall. */
export function logStalls(path: string): void {
  const [log, statistics] = [openSync(path, 'a'), openSync('/proc/thread-self/schedstat', 'r')];
  const text = Buffer.alloc(64);
  const sample = () => {
    const [, waitedNs] = text.toString('latin1', 0, readSync(statistics, text, 0, text.length, 0)).split(' ');
    return { atMs: monotonicMs(), waitedMs: Number(waitedNs) / 1e6 };
  };
  let last = sample();
  setInterval(() => {
    const now = sample();
    const ms = now.atMs - last.atMs - SAMPLE_MS;
    const stall: Stall = { atMs: now.atMs, ms, preemptedMs: Math.min(ms, now.waitedMs - last.waitedMs) };
    if (ms >= MIN_STALL_MS) writeSync(log, `${JSON.stringify(stall)}\n`);
    last = now;
  }, SAMPLE_MS).unref();
}

/** The longest stall that was logged after `sinceMs`, and how much of it the scheduler caused. */
export function longestStall(path: string, sinceMs: number): { stallMs: number; preemptedMs: number } {
  const lines = readFileSync(path, 'utf8').split('\n').slice(0, -1);
  const stalls = lines.map((line) => JSON.parse(line) as Stall).filter(({ atMs }) => atMs > sinceMs);
  const [longest] = stalls.toSorted((one, other) => other.ms - one.ms);
  return { stallMs: longest?.ms ?? 0, preemptedMs: longest?.preemptedMs ?? 0 };
}
