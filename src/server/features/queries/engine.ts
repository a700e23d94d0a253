import { MillraceError } from '../../../protocol/errors.ts';
import { keyOfConditions, type RangeCondition } from '../../../protocol/filter.ts';
import { MessageReader, type Span } from '../../../protocol/message-reader.ts';
import type { Steps } from '../../../protocol/paths.ts';
import { SelectorIndex } from '../../../protocol/selector-index.ts';
import { canonicalText } from '../../../protocol/value-order.ts';
import type { Limits } from '../../config/limits.ts';
import type { RecordAdapter } from '../records/adapter.ts';
import type { Column } from './index/column.ts';
import { Order } from './index/order.ts';
import { Grouping, hashOfValues, Partition } from './index/partition.ts';
import { predicateOf, Range, type Predicate } from './index/predicate.ts';
import { ResourcePool, type Resource } from './index/resource.ts';
import { Table } from './index/table.ts';
import { keyOfOrder, type Plan, type SortField } from './plan.ts';
import { CursorTree, TestedFilter } from './window/cursor-tree.ts';
import { RankedCursor, ScanningCursor, type Cursor, type Matches } from './window/cursors.ts';
import { Scheduler, type Commits } from './window/scheduler.ts';
import { Window, type WindowListener, type WindowSource } from './window/window.ts';

/** These bound the work of a write. For one selector: columns, sets of paths with equalities, and orders of one group. */
const MAX_PER_SELECTOR = 128;

export interface QueryStats {
  readonly windows: number;
  readonly testedFilters: number;
  readonly bytes: number;
}

/**
 * A node's indexes and windows. A change goes to the `Table` of each selector that matches it, from there to the
 * `Partition`s that hold the record, and through their `CursorTree`s to the `Window`s that it affects. Those make new
 * frames afterwards, when the `Scheduler` lets them.
 */
export class QueryEngine {
  readonly limits: Limits;
  readonly pool: ResourcePool;
  /** Oldest first. */
  readonly windows = new Set<Window>();
  /** Each table's groupings, by the joined keys of their columns. */
  readonly groupings = new WeakMap<Table, Map<string, Grouping>>();
  testedFilters = 0;

  readonly #adapter: RecordAdapter;
  readonly #tables = new SelectorIndex<Table>();
  readonly #scheduler: Scheduler;
  readonly #commits: Commits;
  /** Reads the changes. It is reused, since the next change is mostly in the same buffer. */
  #reader: MessageReader | undefined;

  constructor(adapter: RecordAdapter, limits: Limits, commits: Commits) {
    this.#scheduler = new Scheduler(commits);
    this.#commits = commits;
    this.#adapter = adapter;
    this.limits = limits;
    this.pool = new ResourcePool(limits.queryBytes, () => this.#freeMemory());
  }

  get stats(): QueryStats {
    return { windows: this.windows.size, testedFilters: this.testedFilters, bytes: this.pool.bytes };
  }

  /** Whether the windows wait for the rest of a commit. */
  get hasPartialCommit(): boolean {
    return this.#commits.partial() !== undefined;
  }

  deliver(name: string, { bytes, start, end }: Span): void {
    if (this.#tables.size === 0) return;
    for (const table of this.#tables.match(name)) {
      const message = this.#reader?.bytes === bytes ? this.#reader : (this.#reader = new MessageReader(bytes));
      for (let at = start; at < end; at = message.end) table.receive(message.moveTo(at));
    }
  }

  /**
   * The changes of a transaction have been delivered, and what is sent from here still arrives together with them. If
   * some are overdue, as on an edge that is far behind, the windows are stale until those have come.
   */
  afterCommit(): void {
    if (!this.hasPartialCommit) return this.#scheduler.afterCommit();
    for (const window of this.windows) window.onStale();
  }

  /** Throws `LIMIT_EXCEEDED` if it needs one index too many. Pass the result to `closeWindow` in the end. */
  openWindow(plan: Plan, listener: WindowListener, near?: Window): Window {
    const source = new IndexUse(this, this.#tableOf(plan.selector), plan);
    const window = new Window(plan, source, this.#scheduler, listener, near);
    this.windows.add(window);
    return window;
  }

  closeWindow(window: Window): void {
    this.windows.delete(window);
    window.close();
  }

  /** Call it after the last window has closed. */
  close(): void {
    this.pool.close();
  }

  #tableOf(selector: string): Table {
    let table = this.#tables.get(selector);
    if (table) return table;
    const afterWindows = (refresh: () => void): void => this.#scheduler.add({ rowCount: 0, refresh });
    table = new Table(this.pool, this.#adapter, selector, afterWindows, () => this.#tables.delete(selector));
    this.#tables.set(selector, table);
    this.groupings.set(table, new Map());
    return table;
  }

  /** Drops what is unused. If that is not enough, it ends queries. */
  #freeMemory(): void {
    const { pool } = this;
    for (const table of this.#tables.values()) table.rows.dropIdle();
    if (pool.makeRoom(() => pool.isFull)) return;
    const advice = 'use a narrower selector, fewer fields or fewer rows, or raise the limit';
    const message = `Queries can take ${this.limits.queryBytes} bytes of a node (limits.queryBytes): ${advice}`;
    for (const window of this.#windowsToEnd()) {
      window.fail(new MillraceError('LIMIT_EXCEEDED', message, { topic: window.plan.selector }));
      window.table.rows.dropIdle();
      if (pool.makeRoom(() => pool.isFull)) return;
    }
  }

  /** Those that are opening, and then the others. Within each: the largest first, and of equal ones the newest. */
  *#windowsToEnd(): Generator<Window> {
    const newestFirst = [...this.windows].reverse();
    for (const isOpen of [false, true]) {
      const windows = newestFirst.filter(({ latest }) => (latest !== undefined) === isOpen);
      const sizes = new Map(windows.map((window) => [window, window.shareOfBytes]));
      yield* windows.sort((a, b) => sizes.get(b)! - sizes.get(a)!);
    }
  }
}

/** The indexes that answer one plan. It finds those that exist and adds the others, which are built on first use. */
class IndexUse implements WindowSource {
  readonly table: Table;
  readonly resources: Resource[] = [];
  readonly key: string;

  readonly #engine: QueryEngine;
  readonly #plan: Plan;
  readonly #partition: Partition;
  readonly #range: Range | undefined;
  readonly #filter: TestedFilter | undefined;
  /** Set unless the matching records lie next to one another in the partition. */
  readonly #matches: Matches | undefined;

  constructor(engine: QueryEngine, table: Table, plan: Plan) {
    this.#engine = engine;
    this.#plan = plan;
    this.table = this.#use(table);
    try {
      const { remainder, rangePath, order } = plan;
      const test = predicateOf(remainder, this.#columnAt);
      for (const { path } of order) this.#columnAt(path);
      const range = (this.#range = rangePath && new Range(this.#columnAt(rangePath), remainder as RangeCondition[]));

      const [groupingKey, grouping] = this.#useGrouping();
      const partition = (this.#partition = this.#usePartition(grouping, order));
      this.key = [plan.selector, groupingKey, partition.key, keyOfConditions(remainder)].join('\n');
      if (range && range.column !== partition.order.columns[0]) {
        // The same group in the order of the range's column has the count as a difference of ranks.
        const counter = this.#usePartition(grouping, [{ path: rangePath, isDescending: false }]);
        this.#matches = { test: (slot) => range.has(slot), count: () => countIn(counter, range) };
      } else if (!range && remainder.length > 0) {
        const filter = (this.#filter = this.#useFilter(test));
        this.#matches = { test, count: () => filter.count };
      }
    } catch (error) {
      this.#releaseResources();
      throw error;
    }
  }

  openCursor(window: Window, near: Cursor | undefined): Cursor {
    const partition = this.#partition;
    const range = this.#range;
    let tree = this.#filter?.cursors ?? (partition.listeners.get(this.#treeKey) as CursorTree | undefined);
    if (!tree) partition.listeners.set(this.#treeKey, (tree = new CursorTree(partition, range?.column)));
    const settings = { partition, tree, range, offset: this.#plan.offset, limit: this.#plan.limit, window };
    return this.#matches ? new ScanningCursor(settings, this.#matches, near) : new RankedCursor(settings);
  }

  release(): void {
    const { listeners } = this.#partition;
    if ((listeners.get(this.#treeKey) as CursorTree | undefined)?.size === 0) listeners.delete(this.#treeKey);
    this.#releaseResources();
  }

  /** The key of its `CursorTree` among the partition's listeners. Filters are there too, under keys that start with `$`. */
  get #treeKey(): string {
    return this.#range?.column.key ?? '';
  }

  #use<R extends Resource>(resource: R): R {
    if (!this.resources.includes(resource)) this.resources.push(resource.acquire());
    return resource;
  }

  #releaseResources(): void {
    for (const resource of this.resources.toReversed()) resource.release();
  }

  readonly #columnAt = (path: Steps): Column => {
    const { table } = this;
    const known = table.findColumn(path);
    if (!known) this.#makeRoom(() => table.columns.length, 'different paths');
    return this.#use(known ?? table.addColumn(path));
  };

  #useGrouping(): [key: string, grouping: Grouping] {
    const columns = this.#plan.equalities.map(({ path }) => this.#columnAt(path));
    const key = columns.map((column) => column.key).join();
    const groupings = this.#engine.groupings.get(this.table)!;
    if (!groupings.has(key)) {
      this.#makeRoom(() => groupings.size, 'different sets of paths with equalities');
      groupings.set(key, new Grouping(this.table, columns, () => groupings.delete(key)));
    }
    return [key, this.#use(groupings.get(key)!)];
  }

  #usePartition(grouping: Grouping, fields: readonly SortField[]): Partition {
    const values = this.#plan.equalities.map(({ operand }) => operand);
    const hash = hashOfValues(values);
    const key = canonicalText(values) + keyOfOrder(fields);
    const known = grouping.partitions.get(hash)?.find((partition) => partition.key === key);
    if (known) return this.#use(known);
    this.#makeRoom(() => grouping.partitions.get(hash)?.length ?? 0, 'different orders with the same equalities');
    const columns = fields.map(({ path }) => this.#columnAt(path));
    const signs = fields.map(({ isDescending }) => (isDescending ? -1 : 1));
    return this.#use(new Partition(grouping, hash, key, values, new Order(this.table, columns, signs)));
  }

  #useFilter(test: Predicate): TestedFilter {
    const engine = this.#engine;
    const key = keyOfConditions(this.#plan.remainder);
    const known = this.#partition.listeners.get(key) as TestedFilter | undefined;
    if (known) return this.#use(known);
    const { queryFilters } = engine.limits;
    if (!engine.pool.makeRoom(() => engine.testedFilters >= queryFilters)) {
      const kind = 'different filters that have more than equalities and one range (limits.queryFilters)';
      throw this.#tooMany(`A node can hold ${queryFilters} ${kind}: simplify the filter, or raise the limit`);
    }
    engine.testedFilters++;
    return this.#use(new TestedFilter(this.#partition, key, test, () => engine.testedFilters--));
  }

  #makeRoom(count: () => number, what: string): void {
    if (this.#engine.pool.makeRoom(() => count() >= MAX_PER_SELECTOR)) return;
    throw this.#tooMany(`The queries of one selector can use ${MAX_PER_SELECTOR} ${what}: close some`);
  }

  #tooMany(message: string): MillraceError {
    return new MillraceError('LIMIT_EXCEEDED', message, { topic: this.#plan.selector });
  }
}

function countIn(partition: Partition, range: Range): number {
  const [start, end] = partition.ranksOf(range);
  return end - start;
}
