import { readUsage } from './usage.ts';

/** How long a server may take over a round, or over admitting its clients. */
export const TIME_LIMIT_MS = 40_000;

const TICK_MS = 250;
const RESTING_CPU_MS = 5; // In one tick.
const RESTING_TICKS = 12;

export class TooSlow extends Error {}

export interface Patience {
  /** For how long load is still being offered. */
  readonly sendingMs?: number;
  readonly limitMs?: number;
}

/**
 * Waits for `work`, and tells a slow server from one that has lost something. One that is still busy at the limit is
 * `TooSlow`. One that has rested for three seconds will deliver no more: `interrupt` must then make `work` settle with
 * what it has.
 */
export async function supervise<T>(
  work: Promise<T>,
  pids: readonly number[],
  interrupt: () => void,
  { sendingMs = 0, limitMs = TIME_LIMIT_MS }: Patience = {},
): Promise<T> {
  const began = performance.now();
  let cpuBefore = Number.NaN;
  let restingTicks = 0;
  let timer: NodeJS.Timeout | undefined;

  const overdue = new Promise<never>((_, reject) => {
    const check = () => {
      const elapsed = performance.now() - began;
      if (elapsed < sendingMs) return;
      const { cpuMs } = readUsage(pids);
      const usedMs = cpuMs - cpuBefore; // NaN on the first tick, which decides nothing.
      cpuBefore = cpuMs;
      restingTicks = usedMs < RESTING_CPU_MS ? restingTicks + 1 : 0;
      if (restingTicks === RESTING_TICKS) interrupt();
      if (elapsed > limitMs && usedMs >= RESTING_CPU_MS) throw new TooSlow(`over ${limitMs / 1000} s`);
    };
    timer = setInterval(() => {
      try {
        check();
      } catch (error) {
        reject(error);
      }
    }, TICK_MS);
  });
  try {
    return await Promise.race([work, overdue]);
  } finally {
    clearInterval(timer);
  }
}
