import { encodeWatch, MessageType } from '../../protocol/codec.generated.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { checkSelector } from '../../protocol/names.ts';
import { callSafely, checkFunction } from '../callbacks.ts';
import { checkKeys } from '../options.ts';
import { BaseRecordHandle, type ThrottleOptions } from './record-handle.ts';
import { Replica, type Replicas, type Watcher } from './replicas.ts';

/** The handle of `records.watch`. It delivers each confirmed state of each matching record once. */
export class Watch extends BaseRecordHandle implements Watcher {
  readonly #options: ThrottleOptions;
  readonly #selector: string;
  readonly #handler: WatchHandler<unknown>;
  /** The stamp last delivered for each record that exists. The watch holds their replicas. */
  readonly deliveredStamps = new Map<string, number>();
  /** Set if the offline store has copies of matching records, which the node then need not send again. */
  hasStoredCopies = false;
  /** While the node sends all matching records: the known names not yet sent again. Any left at `Ok` were deleted. */
  #unseen = new Set<string>();
  /** The names for which a snapshot has been requested. */
  readonly #refreshing = new Set<string>();
  readonly #provided = new Set<string>();
  /** The node's `Ok`, held back until the snapshots that were requested before it have arrived. */
  #deferredOk: MessageReader | undefined;
  /** With `everyMs`: the latest state of each record that the handler has yet to get. */
  #held: Map<string, [value: unknown, version: number]> | undefined;
  /** By name, the last of the calls that the notifier has deferred. */
  #latestDeferred: Map<string, RecordInfo> | undefined;

  constructor(replicas: Replicas, selector: string, handler: WatchHandler<unknown>, options: ThrottleOptions) {
    super(replicas, selector);
    this.#options = options;
    this.#selector = selector;
    this.#handler = handler;
  }

  onState(replica: Replica, isOwn: boolean): void {
    if (this.status === 'closed') return;
    const { name, value, version, stamp } = replica;
    const deliveredStamp = this.deliveredStamps.get(name);
    this.#unseen.delete(name);
    this.#refreshing.delete(name);
    if (value === undefined) {
      if (deliveredStamp !== undefined) this.#deliverDeletion(name, isOwn);
    } else if (deliveredStamp !== stamp) {
      if (deliveredStamp === undefined) replica.retain();
      this.deliveredStamps.set(name, stamp);
      this.#deliver(name, value, version, isOwn);
    }
    if (this.#deferredOk) this.onOk(this.#deferredOk);
  }

  onRefreshing(name: string): void {
    this.#unseen.delete(name);
    // Later requests do not hold back the `Ok`, since a reader that keeps falling behind always has some.
    if (!this.#deferredOk) this.#refreshing.add(name);
  }

  override onProvided(hasProvider: boolean, name = this.#selector): void {
    if (hasProvider === this.#provided.has(name)) return;
    if (hasProvider) this.#provided.add(name);
    else this.#provided.delete(name);
    if (!this.deliveredStamps.has(name)) return;
    const { value, version, stamp } = this.replicas.getOrCreate(name);
    // If the replica is newer, `onState` is about to call the handler anyway.
    if (stamp === this.deliveredStamps.get(name)) this.#deliver(name, value, version);
  }

  override onMessage(message: MessageReader): void {
    if (message.type === MessageType.Stale) {
      this.onInterrupted();
      this.#unseen = new Set(this.deliveredStamps.keys());
      this.replicas.watchers.add(this.#selector, this);
    }
    super.onMessage(message);
  }

  override onOk(result: MessageReader): void {
    for (const name of this.#unseen) this.#deliverDeletion(name);
    this.#deferredOk = this.#refreshing.size > 0 ? result : undefined;
    if (!this.#deferredOk) super.onOk(result);
  }

  protected override get isBehind(): boolean {
    if (super.isBehind) return true;
    for (const laggard of this.replicas.notifier.overdue)
      if (laggard instanceof Replica && this.deliveredStamps.has(laggard.name)) return true;
    return false;
  }

  protected attach(): void {
    checkSelector(this.#selector);
    checkFunction(this.#handler, 'handler');
    checkKeys(this.#options, ['everyMs']);
    this.setThrottle(this.#options, (name) => {
      const held = this.#held!.get(name);
      if (held) this.#deliver(name, ...held, true);
    });
  }

  protected override detach(): void {
    super.detach();
    this.onInterrupted();
    for (const name of this.deliveredStamps.keys()) this.replicas.getOrCreate(name).release();
    this.deliveredStamps.clear();
    this.throttle?.clear();
  }

  protected encode(to: MessageWriter): MessageWriter {
    return encodeWatch(
      to,
      this.id,
      this.#selector,
      this.hasStoredCopies || this.deliveredStamps.size > 0,
      this.throttle?.everyMs,
    );
  }

  protected override clearProviders(): void {
    for (const name of this.#provided) this.onProvided(false, name);
  }

  protected override onInterrupted(): void {
    this.replicas.watchers.delete(this.#selector, this);
    this.#unseen.clear();
    this.#refreshing.clear();
    this.#deferredOk = undefined;
  }

  #deliverDeletion(name: string, isOwn = false): void {
    this.#unseen.delete(name);
    this.deliveredStamps.delete(name);
    this.replicas.getOrCreate(name).release();
    this.#deliver(name, undefined, 0, isOwn);
  }

  #deliver(name: string, value: unknown, version: number, isUrgent = false): void {
    if (this.throttle) {
      this.#held ??= new Map();
      // The stored values are no changes, so they begin no period.
      const isThrottled = !isUrgent && this.status !== 'loading';
      if (isThrottled && !this.throttle.admit(name)) return void this.#held.set(name, [value, version]);
      this.#held.delete(name);
    }
    const info = { name, version, hasProvider: this.#provided.has(name) };
    const { notifier } = this.replicas;
    if (this.status === 'loading' ? notifier.defersLoads : notifier.defersChanges) this.#callLater(value, info);
    else callSafely(this.session.report, this.#handler, value, info);
  }

  #callLater(value: unknown, info: RecordInfo): void {
    const { report } = this.session;
    const latest = (this.#latestDeferred ??= new Map()).set(info.name, info);
    this.replicas.notifier.defer(() => {
      if (latest.get(info.name) === info) latest.delete(info.name);
      else if (this.isConflating) return;
      if (this.status !== 'closed') callSafely(report, this.#handler, value, info);
    });
  }
}

export interface RecordInfo {
  readonly name: string;
  /** 0 for a record that was deleted. */
  readonly version: number;
  /** Whether a listener has accepted the name. When that changes, the handler gets the same value again. */
  readonly hasProvider: boolean;
}

export type WatchHandler<T> = (value: T | undefined, info: RecordInfo) => unknown;
