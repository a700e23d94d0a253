import { readdirSync, readFileSync } from 'node:fs';

/** What processes have used since they started, summed over all their threads. */
export interface Usage {
  /** Counted in nanoseconds, but for a running thread only up to the last scheduler tick: read it when they rest. */
  readonly cpuMs: number;
  /** How often a thread was put on a core. */
  readonly wakeUps: number;
}

export function readUsage(pids: readonly number[]): Usage {
  let cpuMs = 0;
  let wakeUps = 0;
  for (const pid of pids) {
    for (const thread of readdirSync(`/proc/${pid}/task`)) {
      const [runNanos, , timeSlices] = readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8').split(' ');
      cpuMs += Number(runNanos) / 1e6;
      wakeUps += Number(timeSlices);
    }
  }
  return { cpuMs, wakeUps };
}

/** Resident memory in bytes, now or at its peak, summed over processes. */
export function readMemory(pids: readonly number[], when: 'now' | 'peak'): number {
  const field = when === 'now' ? /^VmRSS:\s*(\d+)/m : /^VmHWM:\s*(\d+)/m;
  return pids.reduce(
    (sum, pid) => sum + 1024 * Number(field.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]),
    0,
  );
}

export function readPeakMb(pids: readonly number[]): number {
  return readMemory(pids, 'peak') / 2 ** 20;
}
