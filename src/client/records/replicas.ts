import { decodeRecordProvided, encodeRefresh, MessageType } from '../../protocol/codec.generated.ts';
import type { MillraceError } from '../../protocol/errors.ts';
import { freeze, reuse } from '../../protocol/immutable.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkName } from '../../protocol/names.ts';
import { applyEncodedPatch } from '../../protocol/operations.ts';
import { decodeUpdate, RecordCopy, UPDATE_TYPES, type RecordUpdate } from '../../protocol/record-copy.ts';
import { ABSENT_STAMP, INVALID_STAMP } from '../../protocol/records.ts';
import type { Value } from '../../protocol/values.ts';
import type { SessionListener } from '../../session/session.ts';
import type { ClientSession } from '../client-session.ts';
import { Deferred } from '../deferred.ts';
import { BaseHandle } from '../handle.ts';
import { NameRouter } from '../name-router.ts';
import { HandlerLag } from './handler-lag.ts';
import { LagMonitor } from './lag.ts';
import { Notifier } from './notifier.ts';
import { WriteQueue, type PendingWrite, type WriteIntent, type WriteTarget } from './write-queue.ts';

/** Computing the view applies every pending write, so notifying listeners is delayed by 1 ms per this many writes. */
const WRITES_PER_MS = 200;

/**
 * All of a client's copies of records. It hands each update from the node to its replica, and asks for a snapshot if
 * the update does not fit. A replica is kept for as long as it is held or has pending writes.
 */
export class Replicas implements SessionListener {
  readonly session: ClientSession;
  /** The replicas that have pending writes. */
  readonly withWrites = new Set<Replica>();
  /** The outcomes of the unanswered commits that write no record, and so are in no queue. */
  readonly commits = new Set<Promise<unknown>>();
  /** The watches that the node has begun to serve. */
  readonly watchers = new NameRouter<Watcher>();
  readonly notifier = new Notifier(
    () => this.#updateStatuses(),
    () => this.session.offline?.onWhole(),
  );
  readonly handlerLag = new HandlerLag(this.notifier);
  readonly lag = new LagMonitor(this.handlerLag, this.notifier, () => this.#updateStatuses());
  readonly #replicas = new Map<string, Replica>();

  constructor(session: ClientSession) {
    this.session = session;
    session.listeners.add(this).add(this.lag).add(this.notifier);
    for (const type of UPDATE_TYPES) session.route(type, (message) => this.#onUpdate(message));
    session.route(MessageType.RecordProvided, (message) => {
      const { name, hasProvider } = decodeRecordProvided(message);
      for (const watcher of this.watchers.route(name)) watcher.onProvided(hasProvider, name);
    });
  }

  /** The replica of `name`. Hold it or write to it at once, or it is kept for ever. */
  getOrCreate(name: string): Replica {
    let replica = this.#replicas.get(name);
    if (!replica) this.#replicas.set(name, (replica = new Replica(this, name)));
    return replica;
  }

  remove(replica: Replica): void {
    if (this.#replicas.get(replica.name) === replica) this.#replicas.delete(replica.name);
  }

  /** Never throws. If `makeIntent` throws, the returned promise rejects with that error. */
  write(name: string, makeIntent: () => WriteIntent): Promise<number> {
    try {
      this.session.checkUsable(name);
      if (!this.#replicas.has(name)) checkName(name);
      const intent = makeIntent();
      return this.getOrCreate(name).write(intent);
    } catch (error) {
      this.#replicas.get(name)?.removeIfUnused();
      return Deferred.failed(error, this.session.report);
    }
  }

  /**
   * Resolves when the writes so far, to `name` or to any record, have settled. Returns `undefined` if none is pending.
   */
  settled(name?: string): Promise<unknown> | undefined {
    if (name !== undefined) return this.#replicas.get(name)?.writes?.settled();
    const waits = [...this.commits, ...[...this.withWrites].flatMap(({ writes }) => writes?.settled() ?? [])];
    return waits.length > 0 ? Promise.allSettled(waits) : undefined;
  }

  /**
   * The session calls its listeners before its handles, so writes go out ahead of the opens that refresh their records.
   */
  onOpen(): void {
    for (const { writes } of this.withWrites) writes?.send();
  }

  onLost(): void {
    for (const { writes } of this.withWrites) writes?.onLost();
  }

  onClose(error: MillraceError): void {
    for (const { writes } of this.withWrites) writes?.onClose(error);
  }

  #updateStatuses(): void {
    for (const exchange of this.session.exchanges.values()) if (exchange instanceof BaseHandle) exchange.updateStatus();
  }

  #onUpdate(message: MessageReader): void {
    this.handlerLag.onUpdate();
    const update = decodeUpdate(message);
    const { name } = update;
    let replica = this.#replicas.get(name);
    if (!replica?.isHeld) {
      if (this.watchers.route(name).length === 0) return;
      replica = this.getOrCreate(name);
    }
    // Retained throughout, since the application's callbacks may close whatever else uses it.
    replica.retain();
    const isOwn = replica.writes !== undefined;
    const outcome = replica.receive(update, message);
    if (outcome === 'applied') this.session.offline?.onCopy(replica);
    if (outcome === 'applied') for (const watcher of this.watchers.route(name)) watcher.onState(replica, isOwn);
    else if (outcome === 'refresh') this.#refresh(name);
    replica.release();
  }

  /**
   * The snapshot will come after the answers to the writes sent so far, so it will be clear which of them it includes.
   * The request waits for the messages at hand, since a reader that has skipped changes gets a snapshot among them.
   */
  #refresh(name: string): void {
    const { outgoing } = this.session;
    for (const watcher of this.watchers.route(name)) watcher.onRefreshing(name);
    queueMicrotask(() => {
      const replica = this.#replicas.get(name);
      if (!replica?.isLoaded || replica.isBehind) outgoing.sendNow(encodeRefresh(outgoing.writer, name));
    });
  }
}

/** Receives the state of every record that matches a selector. */
export interface Watcher {
  /** The replica is up to date, and may or may not have changed. `isOwn` says that this client was writing to it. */
  onState(replica: Replica, isOwn: boolean): void;
  /** A snapshot of the record has been requested. */
  onRefreshing(name: string): void;
  onProvided(hasProvider: boolean, name: string): void;
}

export interface ViewListener {
  /** The view may have changed. `earlier` is a state on the way to it, if several changes were deferred. */
  onViewChanged(earlier?: { view: Value | undefined }): void;
}

/** What a replica shows while the notifier defers its changes. */
interface Shown {
  view: Value | undefined;
  readonly version: number;
}

/**
 * A client's one copy of a record, shared by its handles and watches. `value` is the state that the node has sent, and
 * `view` is that state with the client's pending writes on top.
 */
export class Replica extends RecordCopy implements WriteTarget {
  readonly name: string;

  value: Value | undefined;
  writes: WriteQueue | undefined;

  readonly #owner: Replicas;
  #viewListeners: readonly ViewListener[] = [];
  #references = 0;
  #view: Value | undefined;
  #isViewStale = false;
  #shown: Shown | undefined;
  /** The values that the record has had while its changes were deferred. Listeners are told of each. */
  #missed: (Value | undefined)[] | undefined;
  /** 0 outside `notify`, 1 while it calls the listeners, and more if it must call them again. */
  #notifyRequests = 0;

  constructor(owner: Replicas, name: string) {
    super();
    this.#owner = owner;
    this.name = name;
  }

  get isHeld(): boolean {
    return this.#references > 0;
  }

  /** Computed on demand, since many updates may arrive in a row while many writes are pending. */
  get view(): Value | undefined {
    if (this.#shown) return this.#shown.view;
    if (this.#isViewStale) {
      this.#isViewStale = false;
      this.#view = freeze(reuse(this.#view, this.writes ? this.writes.overlay(this.value) : this.value), this.#view);
      if (!this.writes) this.value = this.#view;
    }
    return this.#view;
  }

  /** The stored version beneath `view`. */
  get viewVersion(): number {
    return (this.#shown ?? this).version;
  }

  /** Keeps the replica, and has it take updates, until the matching `release`. */
  retain(listener?: ViewListener): void {
    this.#references++;
    if (listener) this.#viewListeners = [...this.#viewListeners, listener];
  }

  release(listener?: ViewListener): void {
    if (listener) this.#viewListeners = this.#viewListeners.filter((other) => other !== listener);
    if (--this.#references > 0) return;
    // No update will come from here on, so the state is of no use to a later user.
    this.setState(0, ABSENT_STAMP);
    this.value = undefined;
    this.isLoaded = false;
    this.#shown = this.#missed = undefined;
    this.#owner.notifier.stopWaitingFor(this);
    this.writes?.dropConfirmed();
    this.onWritesChanged();
  }

  /** Throws if the client's queue is full. */
  write(intent: WriteIntent): Promise<number> {
    const { promise } = this.enqueue(intent).result!;
    this.writes!.send();
    this.notify();
    return promise;
  }

  /** Adds a write to the queue and to the view, and neither sends it nor tells the listeners. */
  enqueue(intent: WriteIntent): PendingWrite {
    const isViewed = this.#viewListeners.length > 0;
    const before = isViewed ? this.view : undefined;
    const writes = this.writes ?? new WriteQueue(this.#owner.session, this);
    const write = writes.add(intent, before, this.#shown ? INVALID_STAMP : this.stamp);
    if (!this.writes) this.#owner.withWrites.add(this);
    this.writes = writes;

    const view =
      isViewed && intent.edit && !intent.isHidden ? freeze(reuse(before, intent.edit.applyTo(before)), before) : before;
    this.#missed = undefined;
    if (this.#shown) this.#shown.view = view;
    if (!isViewed || this.#shown) this.#isViewStale = true;
    else this.#view = view;
    return write;
  }

  /** Applies an update, and removes the pending writes that the new state already includes. */
  override receive(update: RecordUpdate, message: MessageReader): ReturnType<RecordCopy['receive']> {
    const { version, stamp, base } = update;
    const { type } = message;
    const buildsOnCopy = this.isLoaded && this.stamp === base;
    const wasBehind = this.isBehind;
    // It may be unclear which pending writes a whole value includes. In that case ask for a snapshot, which will arrive
    // after the answers to all of them.
    const isAmbiguous =
      type === MessageType.Snapshot
        ? this.writes?.hasResentWrites
        : type === MessageType.Replaced && !buildsOnCopy && this.writes?.knowsIncludedWrites(base, stamp) === false;
    const { notifier } = this.#owner;
    if (notifier.defersChanges && this.isLoaded && !(type === MessageType.Current && buildsOnCopy)) this.deferChanges();
    const outcome = isAmbiguous ? this.requestRefresh() : super.receive(update, message);
    if (outcome !== 'applied') {
      if (this.isLoaded) notifier.onMissedChange(this);
      return outcome;
    }
    notifier.stopWaitingFor(this);
    if (type === MessageType.Snapshot) this.#missed = undefined;

    if (type === MessageType.Snapshot || type === MessageType.Current) {
      this.writes?.dropConfirmed();
    } else if (this.writes?.dropOwnUpdate(base, stamp, version) && buildsOnCopy && this.writes?.isEmpty === false) {
      // The update is this client's own write, which the view has shown all along.
      if (!wasBehind) return outcome;
    }
    this.#onStateChanged();
    return outcome;
  }

  onWritesChanged(): void {
    this.#dropEmptyQueue();
    this.removeIfUnused();
    if (!this.#isViewStale && this.#viewListeners.length > 0) {
      const delayMs = (this.writes?.length ?? 0) / WRITES_PER_MS;
      if (delayMs < 1) queueMicrotask(() => this.notify());
      else setTimeout(() => this.notify(), delayMs);
    }
    this.#isViewStale = true;
  }

  removeIfUnused(): void {
    if (!this.writes && !this.isHeld) this.#owner.remove(this);
  }

  protected replaceValue(message: MessageReader): void {
    this.value = freeze(message.hasMore ? reuse(this.value, message.value()) : undefined, this.value);
  }

  protected patchValue(message: MessageReader): void {
    this.value = freeze(applyEncodedPatch(this.value, message), this.value);
  }

  /** Keeps the view as it is until the notifier has all the changes that belong together. */
  deferChanges(): void {
    if (this.#shown || this.#viewListeners.length === 0) return;
    this.#shown = { view: this.view, version: this.version };
    const tellListeners = (): void => {
      // A listener's own write drops the rest, which are older than what it shows.
      const missed = this.#missed ?? [];
      for (let index = 0; index < missed.length - 1 && this.#missed; index++) {
        for (const listener of this.#viewListeners) listener.onViewChanged({ view: missed[index] });
      }
      this.#missed = undefined;
      this.notify();
    };
    this.#owner.notifier.defer(tellListeners, () => (this.#shown = undefined));
  }

  #onStateChanged(): void {
    if (this.writes?.isEmpty === false) return this.onWritesChanged();
    // Without pending writes, listeners are notified at once, so that they see every version.
    this.#isViewStale ||= this.writes !== undefined;
    this.#dropEmptyQueue();
    if (!this.#isViewStale) this.#view = this.value;
    if (this.#shown) (this.#missed ??= []).push(this.value);
    else this.notify();
  }

  #dropEmptyQueue(): void {
    if (!this.writes?.isEmpty) return;
    this.writes = undefined;
    this.#owner.withWrites.delete(this);
  }

  /** A listener that writes is called again once it has returned, and not from within itself. */
  notify(): void {
    if (this.#notifyRequests++ > 0) return;
    do {
      this.#notifyRequests = 1;
      for (const listener of this.#viewListeners) listener.onViewChanged();
    } while (this.#notifyRequests > 1);
    this.#notifyRequests = 0;
  }
}
