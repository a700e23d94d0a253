import { createRequire } from 'node:module';
import { performance } from 'node:perf_hooks';
import type { Health } from '../../protocol/edge.ts';
import { CLOSE_REASONS } from '../connection/close-reasons.ts';
import type { CloseCause, ConnectionObserver } from '../connection/connection.ts';
import type { NodeParts } from '../connection/node-parts.ts';
import { BATCH_CLASS_BYTES } from '../core/addon.ts';
import type { ConsumerInfo, Consumers } from '../features/changes/consumers.ts';
import type { QueryEngine, QueryStats } from '../features/queries/engine.ts';
import type { TransactionCounts } from '../features/records/transactions/answers.ts';
import { withinTime } from '../support/timers.ts';
import { LoopDelay } from './loop-delay.ts';
import type { Measurement, NodeMonitor } from './node-monitor.ts';

/** Clients name consumers, so only this many get series of their own: those that are furthest behind. */
const MAX_CONSUMERS = 100;
/** Consumers are read from the store, and a scrape does not wait longer for that. */
const CONSUMERS_MS = 1000;

/** A metric and its samples, as prom-client's `getMetricsAsJSON` gives them. */
export interface MetricFamily {
  readonly type: 'counter' | 'gauge' | 'histogram';
  readonly name: string;
  readonly help: string;
  readonly values: readonly Sample[];
}

interface Sample {
  readonly value: number;
  readonly labels: Readonly<Record<string, string | number>>;
  readonly metricName?: string;
}

/**
 * A node's statistics for Prometheus. A scrape reads totals that are kept anyway, so messages pay nothing for it. No
 * label takes its value from a client, and the series are the same for every scrape, except for those of consumers.
 */
export class Metrics implements ConnectionObserver {
  readonly #monitor: NodeMonitor;
  readonly #health: () => Health;
  readonly #queries: QueryEngine;
  readonly #transactions: TransactionCounts;
  /** An edge leaves them to its origin. */
  readonly #consumers: Consumers | undefined;
  /** Every reason starts at 0, or Prometheus's `rate()` would miss its first close. */
  readonly #closes = new Map(['left', 'dropped', ...Object.keys(CLOSE_REASONS)].map((reason) => [reason, 0]));
  /** Created by the first scrape, so that an unmonitored node runs no sampling timer. */
  #loopDelay: LoopDelay | undefined;

  constructor(
    { connections, config }: NodeParts,
    monitor: NodeMonitor,
    health: () => Health,
    queries: QueryEngine,
    consumers: Consumers,
    transactions: TransactionCounts,
  ) {
    this.#transactions = transactions;
    this.#queries = queries;
    this.#consumers = config.topics.hasChanges && !config.upstream ? consumers : undefined;
    this.#monitor = monitor;
    this.#health = health;
    connections.observers.push(this);
  }

  onClose(cause: CloseCause): void {
    this.#closes.set(cause, (this.#closes.get(cause) ?? 0) + 1);
  }

  /** Not to be called after `close`. */
  async collect(): Promise<MetricFamily[]> {
    const measurement = this.#monitor.read();
    const families = [
      ...this.#nodeMetrics(),
      ...trafficMetrics(measurement),
      transactionMetric(this.#transactions),
      ...queryMetrics(this.#queries.stats),
      ...this.#loopMetrics(),
      ...processMetrics(measurement),
    ];
    if (this.#consumers) {
      families.push(
        ...(await withinTime(this.#consumers.list(), CONSUMERS_MS, 'a scrape').then(consumerMetrics, () => [])),
      );
    }
    return families;
  }

  close(): void {
    this.#loopDelay?.close();
  }

  #nodeMetrics(): MetricFamily[] {
    const { isBusUp, isStoreWritable } = this.#health();
    const closes = [...this.#closes].map(([reason, value]) => ({ value, labels: { reason } }));
    return [
      gauge('millrace_info', "Always 1. The label has the node's role.", 1, { role: this.#monitor.profile.role }),
      gauge('millrace_bus_up', 'Whether the link to Redis or to the origin works.', Number(isBusUp)),
      gauge('millrace_store_writable', 'Whether the store is in reach and takes writes.', Number(isStoreWritable)),
      { type: 'counter', name: 'millrace_closes_total', help: 'Connections that ended, by reason.', values: closes },
    ];
  }

  #loopMetrics(): MetricFamily[] {
    const delaysMs = Object.entries((this.#loopDelay ??= new LoopDelay()).take());
    const busyMs = performance.eventLoopUtilization().active;
    return [
      counter('millrace_loop_busy_seconds_total', 'Time in which the event loop was not waiting.', busyMs / 1000),
      ...delaysMs.map(([which, ms]) =>
        gauge(
          `millrace_loop_delay_${which}_seconds`,
          `How late a timer ran since the last scrape: ${which}.`,
          ms / 1000,
        ),
      ),
    ];
  }
}

/** In Prometheus's text format. */
export async function formatMetrics(families: MetricFamily[]): Promise<{ contentType: string; text: string }> {
  // Loaded on demand, to keep an idle node's memory low. It uses `require` because an `import` that fails once, for
  // lack of file descriptors, fails for good.
  const { AggregatorRegistry } = createRequire(import.meta.url)('prom-client') as typeof import('prom-client');
  // Aggregation is prom-client's only way to accept a histogram that was counted elsewhere.
  const registry = AggregatorRegistry.aggregate([families.map((family) => ({ ...family, aggregator: 'first' }))]);
  return { contentType: registry.contentType, text: await registry.metrics() };
}

function trafficMetrics(measurement: Measurement): MetricFamily[] {
  return [
    gauge('millrace_connections', 'Open connections.', measurement.connections),
    gauge(
      'millrace_slow_readers',
      'Connections so far behind that records conflate for them.',
      measurement.slowReaders,
    ),
    gauge('millrace_buffered_bytes', 'What connections hold of limits.bufferedBytes.', measurement.bufferedBytes),
    counter('millrace_received_messages_total', 'Messages of any kind from connections.', measurement.messagesIn),
    counter(
      'millrace_deliveries_total',
      'Events and changes times the connections that got them.',
      measurement.deliveries,
    ),
    counter('millrace_received_bytes_total', 'Bytes read from connections.', measurement.bytesIn),
    counter('millrace_sent_bytes_total', 'Bytes sent to connections.', measurement.bytesOut),
    batchSizes(measurement),
  ];
}

function transactionMetric(counts: TransactionCounts): MetricFamily {
  const values = Object.entries(counts).map(([outcome, value]) => ({ value, labels: { outcome } }));
  return { type: 'counter', name: 'millrace_transactions_total', help: 'Commits answered, by outcome.', values };
}

function queryMetrics({ windows, testedFilters, bytes }: QueryStats): MetricFamily[] {
  return [
    gauge('millrace_query_windows', 'Different queries that are open.', windows),
    gauge('millrace_query_filters', 'Filters that count against limits.queryFilters.', testedFilters),
    gauge('millrace_query_bytes', 'What indexes and rows hold of limits.queryBytes.', bytes),
  ];
}

function consumerMetrics(consumers: readonly ConsumerInfo[]): MetricFamily[] {
  const lagOf = ({ lag }: ConsumerInfo): number => lag ?? Infinity;
  const shown = consumers.toSorted((a, b) => lagOf(b) - lagOf(a) || 0).slice(0, MAX_CONSUMERS);
  const family = (name: string, help: string, valueOf: (consumer: ConsumerInfo) => number): MetricFamily => {
    const values = shown.map((each) => ({
      value: valueOf(each),
      labels: { consumer: each.name, selector: each.selector },
    }));
    return { type: 'gauge', name, help, values };
  };
  return [
    family('millrace_consumer_lag', 'Changes that a consumer has yet to pass. +Inf if its position is lost.', lagOf),
    family('millrace_consumer_active', 'Whether a client of the consumer is being fed.', ({ isActive }) => +isActive),
  ];
}

function batchSizes({ batches, bytesOut }: Measurement): MetricFamily {
  const name = 'millrace_batch_size_bytes';
  const values: Sample[] = [];
  let count = 0;
  for (const [index, bound] of BATCH_CLASS_BYTES.entries()) {
    count += batches[index]!;
    values.push({ metricName: `${name}_bucket`, labels: { le: bound === Infinity ? '+Inf' : bound }, value: count });
  }
  values.push({ metricName: `${name}_sum`, labels: {}, value: bytesOut });
  values.push({ metricName: `${name}_count`, labels: {}, value: count });
  return { type: 'histogram', name, help: 'What one write to one connection carried.', values };
}

/** Under the names that all of Prometheus's client libraries use. */
function processMetrics({ cpuSeconds, memoryBytes }: Measurement): MetricFamily[] {
  return [
    counter('process_cpu_seconds_total', 'User and system CPU time.', cpuSeconds),
    gauge('process_resident_memory_bytes', 'Resident memory.', memoryBytes),
    gauge('process_start_time_seconds', 'When the process started, since 1970.', performance.timeOrigin / 1000),
  ];
}

function gauge(name: string, help: string, value: number, labels: Sample['labels'] = {}): MetricFamily {
  return { type: 'gauge', name, help, values: [{ value, labels }] };
}

function counter(name: string, help: string, value: number): MetricFamily {
  return { type: 'counter', name, help, values: [{ value, labels: {} }] };
}
