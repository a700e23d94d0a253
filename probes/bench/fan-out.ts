import type { Contender } from '../servers/contender.ts';
import { underLoad } from './load.ts';
import { playRounds, summarize } from './rounds.ts';
import { readPeakMb } from './usage.ts';
import type { Figures } from './workload.ts';

export const FAN_OUT_COLUMNS = {
  ms: 'ms',
  cpuMs: 'CPU ms',
  loadCpuMs: 'Load CPU ms',
  p50Ms: 'p50 ms',
  p99Ms: 'p99 ms',
  bytesPerDelivery: 'Bytes each',
  peakMb: 'Peak MB',
  rounds: 'Rounds',
};

export const THROUGHPUT_COLUMNS = { perCpuSecond: 'Deliveries per CPU second', ...FAN_OUT_COLUMNS };

/** Measures rounds in which `events` are published at once, and every subscriber gets them all. */
export function measureFanOut(
  contender: Contender,
  plan: Parameters<typeof underLoad>[1],
  events: number,
  quick: boolean,
): Promise<Figures> {
  return underLoad(contender, plan, async (load, { pids }) => {
    const figures = summarize(await playRounds(() => load.round(events), quick));
    return { ...figures, perCpuSecond: (1000 * Number(figures.deliveries)) / figures.cpuMs, peakMb: readPeakMb(pids) };
  });
}
