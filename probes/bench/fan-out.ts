import type { SystemUnderTest } from '../servers/system-under-test.ts';
import { underLoad, type Round } from './load.ts';
import { isFaulty, runAlternately, runRounds, summarize } from './rounds.ts';
import { readPeakMb } from './usage.ts';
import type { Metrics } from './workload.ts';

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
  system: SystemUnderTest,
  plan: FanOutPlan,
  events: number,
  quick: boolean,
  limitMs?: number,
): Promise<Metrics> {
  return underLoad(system, plan, async (load, { pids }) => {
    const metrics = throughputOf(await runRounds(() => load.round(events, { limitMs }), quick));
    return { ...metrics, peakMb: readPeakMb(pids) };
  });
}

/**
 * Like `measureFanOut` for `variant`, in rounds that alternate with those of `base`. Adds the throughput of `base` as
 * `basePerCpuSecond`, and the variant's fraction of that throughput as `share`.
 */
export function compareFanOut(
  base: [SystemUnderTest, FanOutPlan],
  variant: [SystemUnderTest, FanOutPlan],
  events: number,
  quick: boolean,
): Promise<Metrics> {
  return underLoad(...base, (baseLoad) =>
    underLoad(...variant, async (load, { pids }) => {
      const [baseRounds, rounds] = await runAlternately(
        () => baseLoad.round(events),
        () => load.round(events),
        quick,
      );
      const metrics = throughputOf(rounds);
      if (isFaulty(metrics)) return metrics;
      const basePerCpuSecond = throughputOf(baseRounds).perCpuSecond;
      return { ...metrics, basePerCpuSecond, share: metrics.perCpuSecond / basePerCpuSecond, peakMb: readPeakMb(pids) };
    }),
  );
}

function throughputOf(rounds: readonly Round[]): Metrics & { perCpuSecond: number } {
  const metrics = summarize(rounds);
  return { ...metrics, perCpuSecond: (1000 * Number(metrics.deliveries)) / metrics.cpuMs };
}
