import { encodeBegin, encodeCurrent, encodeEnd, encodeSnapshot } from '../../../protocol/codec.generated.ts';
import type { MillraceError } from '../../../protocol/errors.ts';
import { matches } from '../../../protocol/names.ts';
import { SelectorIndex } from '../../../protocol/selector-index.ts';
import { AudienceMember } from '../../connection/audiences.ts';
import { compose, type Connection, type ConnectionState } from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import { ReadPacer, type PacedRead } from '../../connection/read-pacer.ts';
import { WITHHELD_END } from '../../core/fan-out.ts';
import { FairQueue } from '../../support/fair-queue.ts';
import { whileTurnLasts, type Work } from '../../support/slices.ts';
import type { RecordAdapter, RecordSnapshot, StateCallback } from './adapter.ts';
import { FlowControl } from './flow-control.ts';

/** The memory of one name in `ConnectionReads`'s set of conflated records. */
const CONFLATED_NAME_BYTES = 64;
const NAMES_PER_STEP = 1024;
/** The longest time between `Begin` and `End`, unless a transaction was skipped. The peer shows no change meanwhile. */
const GROUP_MS = 200;

/**
 * One connection's reads of records. It runs them no faster than the connection drains. If the connection fell behind,
 * and the core conflated changes for it, this sends a snapshot of each record concerned.
 */
export class ConnectionReads implements ConnectionState {
  readonly connection: Connection;
  readonly adapter: RecordAdapter;
  readonly pacer: ReadPacer;
  /**
   * Whether the connection is an edge's. Its snapshots then do not wait for its writes, or one client's access rule would
   * hold up all the edge's reads.
   */
  isOfEdge = false;
  /** Is offered each name whose changes were skipped, and returns true if it is a query's window and no record. */
  onSkipped: ((name: string) => boolean) | undefined;

  /** The records whose changes were skipped, and whose snapshot has yet to be read. Oldest first. */
  readonly #conflated = new Set<string>();
  /** The reads of an edge's clients, which take turns. */
  #inTurn: FairQueue<PacedRead> | undefined;
  /** The connection's opens and watches. Built on first use, since only refreshes need it. */
  #subscriptions: SelectorIndex<Set<AudienceMember>> | undefined;

  /**
   * By the id of an open that has yet to be sent a first result: the stamp of the copy that the client came with, or
   * `INVALID_STAMP`. A field of the open would outlast that, and take 4 MB in the benchmark `sparse`.
   */
  #clientStamps: Map<number, number> | undefined;

  readonly #parts: Pick<NodeParts, 'core' | 'fanOut'>;
  /** Set from the connection's first subscription on. */
  #flow: FlowControl | undefined;
  /** Set between `Begin` and `End`. */
  #groupTimer: NodeJS.Timeout | undefined;
  /** During a group's first round of snapshots: the records with a skipped change that no snapshot has included. */
  #skippedInGroup: Set<string> | undefined;
  /** The groups of transactions that end once the snapshots have been sent. */
  #withheldEnds = 0;

  constructor(connection: Connection, adapter: RecordAdapter, parts: Pick<NodeParts, 'core' | 'fanOut'>) {
    this.#parts = parts;
    this.connection = connection;
    this.adapter = adapter;
    this.pacer = new ReadPacer(connection, (count) => this.#takeReads(count));
  }

  /** Whether the peer holds records and echoes markers. */
  get hasMarkers(): boolean {
    return this.#flow?.hasMarkers ?? false;
  }

  /** Call it before the connection is sent changes that it may skip. */
  startFlowControl(): void {
    if (this.#flow) return;
    this.#flow = new FlowControl(this.connection, this.#parts.core);
    if (this.#flow.hasMarkers) this.#parts.fanOut.enableGroups(this.connection.handle);
  }

  onJoin(member: AudienceMember): void {
    this.startFlowControl();
    const members = this.#subscriptions?.get(member.action.name);
    if (members) members.add(member);
    else this.#subscriptions?.set(member.action.name, new Set([member]));
  }

  onLeave(member: AudienceMember): void {
    const members = this.#subscriptions?.get(member.action.name);
    if (members?.delete(member) && members.size === 0) this.#subscriptions?.delete(member.action.name);
  }

  keepClientStamp(id: number, stamp: number): void {
    (this.#clientStamps ??= new Map()).set(id, stamp);
  }

  clientStampOf(id: number): number | undefined {
    return this.#clientStamps?.get(id);
  }

  forgetClientStamp(id: number): void {
    if (this.#clientStamps?.delete(id) && this.#clientStamps.size === 0) this.#clientStamps = undefined;
  }

  /** Queues a read that an edge makes for its client `reader`. */
  addInTurn(reader: number | undefined, read: PacedRead): void {
    (this.#inTurn ??= new FairQueue()).push(reader, read);
    this.pacer.run();
  }

  /** Sends the current state of a record that the connection opens or watches. Any other name is ignored. */
  refresh(name: string): void {
    if (!this.#conflated.has(name)) this.pacer.add(new RefreshRead(this, name));
  }

  /** For a subscription that is being released: refreshes those of `names` that its selector matches. */
  refreshMatching(selector: string, names: readonly string[]): void {
    const rest = whileTurnLasts(names.length, this.#refreshMatching(selector, names), 'release');
    if (rest) this.connection.releasing = rest;
  }

  subscriptionsTo(name: string): AudienceMember[] {
    if (!this.#subscriptions) {
      this.#subscriptions = new SelectorIndex();
      for (const registration of this.connection.registrations.values()) {
        if (registration instanceof AudienceMember && registration.action.kind === 'record') this.onJoin(registration);
      }
    }
    return this.#subscriptions.match(name).flatMap((members) => Array.from(members));
  }

  /** Returns the bytes sent, as does `sendCurrent`. */
  sendSnapshot(name: string, { version, stamp, value }: RecordSnapshot): number {
    this.#updateSkippedInGroup()?.delete(name);
    return this.connection.send(encodeSnapshot(compose(), name, version, stamp, value));
  }

  /** Sends the stamp alone, to a client that probably has that state. If it does not, it sends `Refresh`. */
  sendCurrent(name: string, { stamp }: RecordSnapshot): number {
    return this.connection.send(encodeCurrent(compose(), name, stamp));
  }

  /**
   * Queues snapshots of the skipped records. Closes the connection if their names alone exceed `limits.unsentBytes`.
   */
  onDrained(skipped: readonly string[]): void {
    this.#noteSkipped(skipped, this.#conflated);
    if (skipped.length > 0) this.#beginGroup();
    if (this.#conflated.size * CONFLATED_NAME_BYTES > this.connection.limits.unsentBytes)
      this.connection.close('slowReader');
    else this.pacer.onDrained();
  }

  onMetered(position: number, isQueuing: boolean): void {
    this.#flow?.onMetered(position, isQueuing);
  }

  onEcho(time: number, bytes: number): void {
    this.#flow?.onEcho(time, bytes);
  }

  release(): void {
    this.pacer.stop();
    this.#flow?.stop();
    clearTimeout(this.#groupTimer);
  }

  /**
   * The peer's copies agree with one another only once it has all the snapshots, so `Begin` and `End` enclose them.
   * Changes are still skipped meanwhile, since nearly all of them are part of a snapshot that is about to be sent.
   */
  #beginGroup(): void {
    if (this.#groupTimer || !this.#flow?.hasMarkers) return;
    this.connection.send(encodeBegin(compose()));
    this.#flow.overrideWindow(0);
    this.#skippedInGroup = new Set();
    this.#groupTimer = setTimeout(() => this.#endGroup(), GROUP_MS);
    this.pacer.onIdle = () => {
      if (!this.#conflateSkippedInGroup()) return this.#endGroup();
      // A further round could be overtaken in the same way for ever, so this one lets all changes through.
      this.#flow!.overrideWindow(Infinity);
      this.pacer.run();
    };
  }

  #endGroup(): void {
    clearTimeout(this.#groupTimer);
    this.#groupTimer = this.pacer.onIdle = undefined;
    if (!this.connection.isOpen) return;
    const hasMore = this.#conflateSkippedInGroup();
    this.connection.send(encodeEnd(compose()));
    this.#flow!.overrideWindow(undefined);
    if (this.#withheldEnds > 0) this.pacer.onIdle = () => this.#sendWithheldEnds();
    if (hasMore || this.#withheldEnds > 0) this.pacer.run();
  }

  #sendWithheldEnds(): void {
    this.pacer.onIdle = undefined;
    for (; this.#withheldEnds > 0; this.#withheldEnds--) this.connection.send(encodeEnd(compose()));
  }

  /** `skipped` is a list from the core. */
  #noteSkipped(skipped: readonly string[], names: Set<string>): void {
    for (const name of skipped) {
      if (name === WITHHELD_END) this.#withheldEnds++;
      else if (!this.onSkipped?.(name)) names.add(name);
    }
  }

  #updateSkippedInGroup(): Set<string> | undefined {
    const names = this.#skippedInGroup;
    if (names) this.#noteSkipped(this.#parts.core.takeSkipped(this.connection.handle), names);
    return names;
  }

  /** Ends the first round of a group. Returns whether any record needs another snapshot. */
  #conflateSkippedInGroup(): boolean {
    const names = this.#updateSkippedInGroup() ?? new Set();
    this.#skippedInGroup = undefined;
    for (const name of names) this.#conflated.add(name);
    return names.size > 0;
  }

  *#refreshMatching(selector: string, names: readonly string[]): Work<void> {
    for (let at = 0; at < names.length && this.connection.isOpen; at++) {
      if (matches(selector, names[at]!)) this.#conflated.add(names[at]!);
      if (at % NAMES_PER_STEP === NAMES_PER_STEP - 1) yield;
    }
    this.pacer.run();
  }

  #takeReads(count: number): PacedRead[] {
    const reads: PacedRead[] = [];
    for (const name of this.#conflated) {
      if (reads.length === count) break;
      this.#conflated.delete(name);
      reads.push(new RefreshRead(this, name));
    }
    for (let left = count; left > 0 && this.#inTurn?.isEmpty === false; left--) reads.push(this.#inTurn.shift()!);
    return reads;
  }
}

class RefreshRead implements PacedRead<RecordSnapshot> {
  readonly #owner: ConnectionReads;
  readonly #name: string;

  constructor(owner: ConnectionReads, name: string) {
    this.#owner = owner;
    this.#name = name;
  }

  get isWanted(): boolean {
    return this.#owner.subscriptionsTo(this.#name).length > 0;
  }

  fetch(done: StateCallback): void {
    const { adapter, connection, isOfEdge } = this.#owner;
    adapter.read(this.#name, done, isOfEdge ? undefined : connection);
  }

  sizeOf({ value }: RecordSnapshot): number {
    return value?.length ?? 0;
  }

  send(state: RecordSnapshot): number {
    return this.#owner.sendSnapshot(this.#name, state);
  }

  /** The peer's copy stays out of date, so its subscriptions to the record are ended, and it makes them again. */
  fail(error: MillraceError): void {
    for (const { id } of this.#owner.subscriptionsTo(this.#name)) this.#owner.connection.revoke(id, error);
  }
}
