import { encodeOpen } from '../../protocol/codec.generated.ts';
import { messageOf, MillraceError, type ErrorCode } from '../../protocol/errors.ts';
import { isEqual } from '../../protocol/immutable.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { checkName } from '../../protocol/names.ts';
import type { PatchOperation } from '../../protocol/operations.ts';
import { stepsOf, valueAt, type Path, type Steps } from '../../protocol/paths.ts';
import { INVALID_STAMP } from '../../protocol/records.ts';
import type { Value } from '../../protocol/values.ts';
import { callSafely, checkFunction } from '../callbacks.ts';
import type { SubscriberHandle } from '../listen/subscriber-handle.ts';
import { checkKeys, checkUnused } from '../options.ts';
import { Edit } from './edit.ts';
import { mergeFunctionOf, type Merge, type MergeFunction } from './merge.ts';
import { BaseRecordHandle, type ThrottleOptions } from './record-handle.ts';
import type { Replica, Replicas, ViewListener } from './replicas.ts';
import type { WriteIntent } from './write-queue.ts';

export interface OpenOptions<T> extends ThrottleOptions {
  /** What to do when a whole-value `set` meets another client's write. Default: `'fields'`. */
  readonly merge?: Merge<T>;
}

/**
 * An open record. Values are frozen, and share every part that a change leaves alone. A write shows at once, resolves
 * to its version when it is stored, and is rolled back if it rejects.
 */
export interface RecordHandle<T = unknown> extends SubscriberHandle {
  /** The stored value with this client's pending writes on top; `undefined` while the record does not exist. */
  readonly value: T | undefined;
  /** The stored version beneath `value`; 0 while the record does not exist. */
  readonly version: number;

  get(): T | undefined;
  get(path: Path): unknown;

  /** Fires once the record is loaded, then on each change. Returns a function that stops it. */
  subscribe(listener: (value: T | undefined) => unknown): () => void;
  /** Subscribes to one part of the value, and fires only when that part changes. */
  // oxlint-disable-next-line typescript/no-unnecessary-type-parameters
  subscribe<Part = unknown>(
    path: Path,
    listener: (part: Part | undefined, value: T | undefined) => unknown,
  ): () => void;

  /** Replaces the value. If another write came first, `merge` decides. */
  set(value: T): Promise<number>;
  set(path: Path, value: unknown): Promise<number>;
  remove(path: Path): Promise<number>;
  increment(path: Path, by?: number): Promise<number>;
  /** Puts `item` into a list, at `index` or at the end. */
  insert(path: Path, item: unknown, index?: number): Promise<number>;
  /** Takes every item equal to `item` out of a list. */
  pull(path: Path, item: unknown): Promise<number>;
  /** Applies all of the operations or none. */
  patch(operations: readonly PatchOperation[]): Promise<number>;
  /** Stores what `change` makes of the value, and calls it again for as long as another write comes first. */
  update(change: (current: T | undefined) => T): Promise<number>;
  delete(): Promise<number>;
}

const NO_OPTIONS = "A handle's writes take no options or callback: for ifVersion, write through client.records";

type PathListener = (part: Value | undefined, value: Value | undefined) => unknown;

interface PathSubscription {
  readonly steps: Steps;
  readonly listener: PathListener;
  hasFired: boolean;
  last: Value | undefined;
}

/** Implements `RecordHandle`, without the application's type for the value. */
export class OpenRecord extends BaseRecordHandle implements ViewListener {
  readonly #name: string;
  readonly #options: OpenOptions<Value>;
  readonly #subscribers = new Set<PathSubscription>();
  #merge!: MergeFunction<Value>;
  /** The shared replica, or once the handle is closed, its last value and version. */
  #state: Replica | Pick<Replica, 'view' | 'viewVersion'> = { view: undefined, viewVersion: 0 };
  #isLoaded = false;
  /** With `everyMs`: the value that subscribers were last told of. Only another one begins a period. */
  #notified: Value | undefined;

  constructor(replicas: Replicas, name: string, options: OpenOptions<Value>) {
    super(replicas, name);
    this.#name = name;
    this.#options = options;
  }

  get value(): Value | undefined {
    return this.#state.view;
  }

  get version(): number {
    return this.#state.viewVersion;
  }

  get(path: Path = []): Value | undefined {
    return valueAt(this.value, stepsOf(path));
  }

  subscribe(pathOrListener: Path | PathListener, partListener?: PathListener): () => void {
    const isWhole = typeof pathOrListener === 'function';
    const listener = isWhole ? (value: Value | undefined) => pathOrListener(value, value) : partListener!;
    checkFunction(listener, 'listener');
    const subscriber = {
      steps: isWhole ? [] : [...stepsOf(pathOrListener)],
      listener,
      hasFired: false,
      last: undefined,
    };
    this.#subscribers.add(subscriber);
    // Deferred, so that the caller has the unsubscribe function before the first call.
    if (this.#isLoaded) queueMicrotask(() => this.#subscribers.has(subscriber) && this.#notifyIfChanged(subscriber));
    return () => void this.#subscribers.delete(subscriber);
  }

  set(...args: [value: unknown] | [path: Path, value: unknown]): Promise<number> {
    if (args.length === 2) return this.patch([{ op: 'set', path: args[0], value: args[1] }]);
    return this.#write(() => {
      if (args.length > 2)
        throw new MillraceError('INVALID_OPTION', `set takes a value, or a path and a value. ${NO_OPTIONS}`);
      return { edit: Edit.put(args[0]), rebase: this.#mergeInto, merge: this.#options.merge ?? 'fields' };
    });
  }

  remove(path: Path, unused?: unknown, paths?: unknown): Promise<number> {
    return this.#write(() => {
      // As a callback of `forEach`, it gets an index and the list too.
      if (!Array.isArray(paths))
        checkUnused(unused, 'remove takes only a path: use pull(path, item) for an item of a list');
      return { edit: Edit.patch([{ op: 'remove', path }]) };
    });
  }

  increment(path: Path, by?: number, unused?: unknown): Promise<number> {
    return this.patch([{ op: 'increment', path, by }], unused);
  }

  insert(path: Path, item: unknown, index?: number, unused?: unknown): Promise<number> {
    return this.patch([{ op: 'insert', path, item, index }], unused);
  }

  pull(path: Path, item: unknown, unused?: unknown): Promise<number> {
    return this.patch([{ op: 'pull', path, item }], unused);
  }

  patch(operations: readonly PatchOperation[], unused?: unknown): Promise<number> {
    return this.#write(() => {
      // A number is the index that `forEach` passes to its callback.
      if (typeof unused === 'object') checkUnused(unused, NO_OPTIONS);
      return { edit: Edit.patch(operations) };
    });
  }

  update(change: (current: Value | undefined) => unknown, unused?: unknown): Promise<number> {
    const editOf = (current: Value | undefined): Edit =>
      Edit.put(this.#runCallback('ABORTED', 'update', change, current));
    return this.#write(() => {
      checkFunction(change, 'argument of update');
      checkUnused(unused, NO_OPTIONS);
      const edit = this.#replica.isLoaded ? editOf(this.value) : undefined;
      return { edit, rebase: (_base, _local, remote) => editOf(remote) };
    });
  }

  delete(unused?: unknown): Promise<number> {
    return this.#write(() => {
      checkUnused(unused, `delete() deletes the whole record: use remove(path) for a part. ${NO_OPTIONS}`);
      return { edit: Edit.DELETE };
    });
  }

  onViewChanged(earlier?: { view: Value | undefined }): void {
    if (!this.#isLoaded) return;
    if (this.status === 'stale') this.updateStatus();
    const { throttle } = this;
    if (earlier) {
      if (throttle || !this.isUnconflated) return;
      for (const subscriber of this.#subscribers) this.#notifyIfChanged(subscriber, earlier);
    } else if (!throttle || this.#replica.writes || (this.value !== this.#notified && throttle.admit(this.#name)))
      this.#notifyAll();
  }

  protected override onServed(result: MessageReader): void {
    this.#isLoaded = true;
    super.onServed(result);
    this.#notifyAll();
  }

  /** After a gap the node's `Ok` may come before the snapshot that the copy turned out to need. */
  protected override get isBehind(): boolean {
    const replica = this.#replica;
    return (
      super.isBehind || this.replicas.notifier.overdue.has(replica) || (this.status === 'stale' && replica.isBehind)
    );
  }

  protected attach(): void {
    checkName(this.#name);
    checkKeys(this.#options, ['merge', 'everyMs']);
    this.setThrottle(this.#options, () => this.#notifyAll());
    this.#merge = mergeFunctionOf(this.#options.merge);
    this.#state = this.replicas.getOrCreate(this.#name);
    this.#replica.retain(this);
  }

  protected override detach(): void {
    super.detach();
    const replica = this.#replica;
    this.#state = { view: replica.view, viewVersion: replica.viewVersion };
    this.#isLoaded = false;
    this.#subscribers.clear();
    this.throttle?.clear();
    replica.release(this);
  }

  protected encode(to: MessageWriter): MessageWriter {
    const { isLoaded, stamp } = this.#replica;
    const everyMs = this.throttle?.everyMs;
    return encodeOpen(to, this.id, this.#name, isLoaded ? stamp : everyMs && INVALID_STAMP, everyMs);
  }

  /** Valid only while the handle is open. */
  get #replica(): Replica {
    return this.#state as Replica;
  }

  #write(makeIntent: () => WriteIntent): Promise<number> {
    return this.replicas.write(this.#name, () => {
      if (this.status !== 'closed') return makeIntent();
      throw this.error ?? new MillraceError('CLOSED', 'The record was closed: open it again', { topic: this.#name });
    });
  }

  readonly #mergeInto = (base: Value | undefined, local: Value | undefined, remote: Value | undefined): Edit => {
    // `local` is undefined if an earlier merge turned this write into a deletion. Then the stored value wins.
    const merged =
      local === undefined ? remote : this.#runCallback('CONFLICT', 'merge', this.#merge, { base, local, remote });
    return merged === undefined ? Edit.DELETE : Edit.put(merged);
  };

  #runCallback<In, Out>(code: ErrorCode, role: string, callback: (input: In) => Out, input: In): Out {
    try {
      return callback(input);
    } catch (cause) {
      throw new MillraceError(code, `The ${role} function threw: ${messageOf(cause)}`, { topic: this.#name, cause });
    }
  }

  #notifyAll(): void {
    if (this.throttle) this.#notified = this.value;
    for (const subscriber of this.#subscribers) this.#notifyIfChanged(subscriber);
  }

  #notifyIfChanged(subscriber: PathSubscription, { view: value }: Pick<Replica, 'view'> = this.#state): void {
    const part = valueAt(value, subscriber.steps);
    if (subscriber.hasFired && isEqual(part, subscriber.last)) return;
    subscriber.hasFired = true;
    subscriber.last = part;
    callSafely(this.session.report, subscriber.listener, part, value);
  }
}
