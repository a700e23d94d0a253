import type { MetricFamily } from '../stats/metrics.ts';

/** These describe one process or event loop, so each worker keeps a series of its own. */
const PER_WORKER = /^(process|millrace_loop)_/;
/** The lowest value holds for these: each is either a 1 for "all is well", or the same in every worker. */
const LOWEST = /^millrace_(info$|bus_up$|store_writable$|consumer_)/;

/**
 * Joins the workers' metrics into those of one node. A sum of counters must never fall, or Prometheus would take that
 * for a restart of all. So a worker that has ended, or does not answer, still counts with what it last reported.
 */
export class MetricTotals {
  /** By worker number, the counters of the running process. */
  readonly #latest = new Map<number, MetricFamily[]>();
  #ofEnded: MetricFamily[] = [];

  /** `reports` has the metrics of the workers that answered, by number. */
  total(reports: ReadonlyMap<number, readonly MetricFamily[]>): MetricFamily[] {
    const others: MetricFamily[] = [];
    for (const [worker, families] of reports) {
      this.#latest.set(worker, families.filter(isSummedCounter));
      others.push(...families.filter((family) => !isSummedCounter(family)).map((family) => labelled(family, worker)));
    }
    return merge([...others, ...[...this.#latest.values()].flat(), ...this.#ofEnded]);
  }

  onEnded(worker: number): void {
    this.#ofEnded = merge([...this.#ofEnded, ...(this.#latest.get(worker) ?? [])]);
    this.#latest.delete(worker);
  }
}

function isSummedCounter({ type, name }: MetricFamily): boolean {
  return type !== 'gauge' && !PER_WORKER.test(name);
}

function labelled(family: MetricFamily, worker: number): MetricFamily {
  if (!PER_WORKER.test(family.name)) return family;
  return { ...family, values: family.values.map((sample) => ({ ...sample, labels: { ...sample.labels, worker } })) };
}

/** Leaves one family for each name, and in it one sample for each set of labels. */
function merge(families: readonly MetricFamily[]): MetricFamily[] {
  return [...new Set(families.map(({ name }) => name))].map((name) => {
    const namesakes = families.filter((family) => family.name === name);
    const combine = LOWEST.test(name) ? Math.min : (a: number, b: number) => a + b;
    const samples = new Map<string, MetricFamily['values'][number]>();
    for (const sample of namesakes.flatMap(({ values }) => values)) {
      const series = JSON.stringify([sample.metricName, sample.labels]);
      const earlier = samples.get(series);
      samples.set(series, earlier ? { ...sample, value: combine(earlier.value, sample.value) } : sample);
    }
    return { ...namesakes[0]!, values: [...samples.values()] };
  });
}
