import type { Contender } from '../servers/contender.ts';
import { underLoad, type Round } from './load.ts';
import { isFaulty, playInTurn, playRounds, summarize } from './rounds.ts';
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

type FanOutPlan = Parameters<typeof underLoad>[1];

/** Measures rounds in which `events` are published at once, and every subscriber gets them all. */
export function measureFanOut(
  contender: Contender,
  plan: FanOutPlan,
  events: number,
  quick: boolean,
): Promise<Figures> {
  return underLoad(contender, plan, async (load, { pids }) => {
    const figures = throughputOf(await playRounds(() => load.round(events), quick));
    return { ...figures, peakMb: readPeakMb(pids) };
  });
}

/** The same for `variant`, with its `share` of the `basePerCpuSecond` that `base` reaches beside it. */
export function compareFanOut(
  base: [Contender, FanOutPlan],
  variant: [Contender, FanOutPlan],
  events: number,
  quick: boolean,
): Promise<Figures> {
  return underLoad(...base, (baseLoad) =>
    underLoad(...variant, async (load, { pids }) => {
      const [baseRounds, rounds] = await playInTurn(
        () => baseLoad.round(events),
        () => load.round(events),
        quick,
      );
      const figures = throughputOf(rounds);
      if (isFaulty(figures)) return figures;
      const basePerCpuSecond = throughputOf(baseRounds).perCpuSecond;
      return { ...figures, basePerCpuSecond, share: figures.perCpuSecond / basePerCpuSecond, peakMb: readPeakMb(pids) };
    }),
  );
}

function throughputOf(rounds: readonly Round[]): Figures & { perCpuSecond: number } {
  const figures = summarize(rounds);
  return { ...figures, perCpuSecond: (1000 * Number(figures.deliveries)) / figures.cpuMs };
}
