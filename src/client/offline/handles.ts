import { MessageType } from '../../protocol/codec.generated.ts';
import type { Row } from '../../protocol/query.ts';
import { ABSENT_STAMP, INVALID_STAMP } from '../../protocol/records.ts';
import type { Value } from '../../protocol/values.ts';
import type { Edit } from '../records/edit.ts';
import { OpenRecord } from '../records/open-record.ts';
import { LiveQuery } from '../records/query.ts';
import type { BaseRecordHandle } from '../records/record-handle.ts';
import type { Replica, Replicas } from '../records/replicas.ts';
import { Watch } from '../records/watch.ts';
import { mayInclude, queryNameOf, watchNameOf, type Copies, type Copy } from './copies.ts';
import type { StoredWrite } from './format.ts';
import type { Saver } from './saver.ts';

type State = Pick<Copy, 'version' | 'stamp' | 'value'>;
/** A query's copy: its count, and its rows. */
type Rows = readonly [count: number, rows: readonly Row<Value>[]];

const NO_STATE: State = { version: 0, stamp: ABSENT_STAMP, value: undefined };

/** Connects a client's opens, watches and queries with the stored copies: it stores what they get, and shows it again. */
export class StoredHandles {
  readonly #replicas: Replicas;
  readonly #saver: Saver;
  readonly #copies: Copies;
  readonly #handles = new Set<BaseRecordHandle>();
  /** What has arrived while the copies may disagree with one another, as in the middle of a transaction. */
  readonly #staged = new Map<string, Copy | undefined>();
  /** For each watch that the node has yet to answer, the replicas that are held for it with their stored state. */
  readonly #preloaded = new Map<Watch, Replica[]>();

  constructor(replicas: Replicas, saver: Saver) {
    this.#replicas = replicas;
    this.#saver = saver;
    this.#copies = saver.copies;
  }

  /** The names of the copies that handles show. */
  get names(): string[] {
    const delivered = (handle: BaseRecordHandle) => (handle instanceof Watch ? [...handle.deliveredStamps.keys()] : []);
    return [...this.#handles].flatMap((handle) => [nameOf(handle), ...delivered(handle)]);
  }

  add(handle: BaseRecordHandle): void {
    this.#handles.add(handle);
  }

  remove(handle: BaseRecordHandle): void {
    if (!this.#handles.delete(handle)) return;
    if (handle instanceof Watch) this.#release(handle);
    if (handle.error?.code !== 'DENIED') return this.#markUsed(nameOf(handle));
    if (handle instanceof Watch) for (const name of this.#copies.matching(handle.topic!)) this.#keep(name, undefined);
    this.#keep(nameOf(handle), undefined);
  }

  onCopy({ name, version, stamp, value }: Replica): void {
    if (this.#latest(name)?.stamp === stamp) this.#markUsed(name);
    else this.#keep(name, { version, stamp, value });
  }

  onAnswer(handle: BaseRecordHandle): void {
    if (handle instanceof LiveQuery) {
      const rows: Rows = [handle.count, handle.rows];
      this.#keep(nameOf(handle), { ...NO_STATE, value: rows as unknown as Value });
    } else if (handle instanceof Watch) {
      const delivered = handle.deliveredStamps;
      this.#release(handle);
      for (const name of this.#copies.matching(handle.topic!)) if (!delivered.has(name)) this.#keep(name, undefined);
      this.#keep(nameOf(handle), [...delivered.keys()].every((name) => this.#latest(name)) ? NO_STATE : undefined);
    }
  }

  onWhole(): void {
    if (this.#staged.size === 0 || this.#replicas.notifier.isOverdue) return;
    for (const [name, copy] of this.#staged) this.#copies.set(name, copy);
    this.#staged.clear();
    this.#saver.saveSoon();
  }

  /** What is staged will never be completed. The node confirms each copy again over the next connection. */
  onLost(): void {
    this.#staged.clear();
  }

  /** Gives the stored copies to the replicas that have none, so that the node need not send what is unchanged. */
  preload(handles: Iterable<BaseRecordHandle> = this.#handles): void {
    const fill = (name: string): Replica => {
      const replica = this.#replicas.getOrCreate(name);
      const copy = !replica.isLoaded && this.#copies.get(name);
      replica.retain();
      if (copy) setState(replica, copy);
      return replica;
    };
    for (const handle of handles) {
      if (handle.status !== 'loading' || !this.#copies.peek(nameOf(handle))) continue;
      if (handle instanceof OpenRecord) fill(handle.topic!).release();
      else if (handle instanceof Watch && !this.#preloaded.has(handle)) {
        this.#preloaded.set(handle, this.#copies.matching(handle.topic!).map(fill));
        handle.hasStoredCopies = true;
      }
    }
  }

  /** For a client without a connection: shows the stored copies, with other clients' pending `writes` on top. */
  show(writes: readonly StoredWrite[]): void {
    const { notifier, session } = this.#replicas;
    // Handles that were interrupted in the middle of a transaction go on showing what they did.
    const isSettled = !notifier.defersLoads;
    const edits = this.#editsByName(writes);
    const shown: BaseRecordHandle[] = [];
    for (const handle of Array.from(this.#handles)) {
      if (isSettled && handle.status === 'loading' && this.#showResult(handle)) shown.push(handle);
    }
    for (const handle of Array.from(this.#handles)) {
      if (!(handle instanceof OpenRecord)) continue;
      const name = handle.topic!;
      const replica = this.#replicas.getOrCreate(name);
      const mayChange = !replica.isLoaded || (isSettled && !replica.writes?.hasResentWrites);
      const state = mayChange && withEdits(this.#copies.get(name), edits.get(name));
      if (state && (!replica.isLoaded || state.stamp === INVALID_STAMP || state.stamp !== replica.stamp)) {
        setState(replica, state);
      }
      if (replica.isLoaded && handle.status === 'loading') shown.push(handle);
    }
    for (const handle of shown) {
      if (handle.status !== 'loading') continue;
      this.#markUsed(nameOf(handle));
      handle.showStored();
      if (handle.status === ('stale' as string)) handle.error = session.error;
    }
  }

  /** Takes back what `show` has given to handles, since it belongs to another user. */
  hide(): void {
    const empty = (name: string): Replica => {
      const replica = this.#replicas.getOrCreate(name);
      if (replica.isLoaded) setState(replica, { ...NO_STATE, stamp: INVALID_STAMP });
      return replica;
    };
    // Otherwise listeners would be told only when the node has answered, and never if it denies the handle.
    for (const handle of this.#handles) this.#replicas.notifier.stopWaitingFor(handle);
    for (const handle of Array.from(this.#handles)) {
      if (handle instanceof OpenRecord) empty(handle.topic!);
      else if (handle instanceof Watch) {
        for (const name of Array.from(handle.deliveredStamps.keys())) handle.onState(empty(name), false);
      } else if (handle instanceof LiveQuery && handle.status === 'stale') {
        handle.receive(0, { rows: Object.freeze([]), count: 0, query: handle.query });
      }
    }
  }

  /** Gives a watch or a query what the node last answered it with. Returns whether the store has that. */
  #showResult(handle: BaseRecordHandle): boolean {
    const copy = !(handle instanceof OpenRecord) && this.#copies.get(nameOf(handle));
    if (!copy) return false;
    if (handle instanceof LiveQuery) {
      const [count, rows] = copy.value as unknown as Rows;
      handle.receive(0, { rows, count, query: handle.query });
    } else if (handle instanceof Watch) {
      for (const name of this.#copies.matching(handle.topic!)) {
        const state = this.#copies.get(name);
        if (state?.value === undefined) continue;
        const replica = this.#replicas.getOrCreate(name);
        replica.retain();
        if (!replica.isLoaded || !replica.writes?.hasResentWrites) setState(replica, state);
        handle.onState(replica, false);
        replica.release();
      }
    }
    return true;
  }

  #editsByName(writes: readonly StoredWrite[]): Map<string, Edit[]> {
    const edits = new Map<string, Edit[]>();
    for (const write of writes) {
      const isInCopy = ({ name }: { name: string }): boolean => {
        const copy = this.#copies.peek(name);
        return copy !== undefined && mayInclude(copy, write);
      };
      // A transaction that has read something is not shown before it is confirmed, as in the client that made it.
      if (write.commit?.reads.length || write.parts.some(isInCopy)) continue;
      for (const { name, edit } of write.parts) if (edit && !edits.get(name)?.push(edit)) edits.set(name, [edit]);
    }
    return edits;
  }

  #latest(name: string): Copy | undefined {
    return this.#staged.has(name) ? this.#staged.get(name) : this.#copies.peek(name);
  }

  #keep(name: string, state: State | undefined): void {
    if (this.#saver.hasEnded) return;
    const { notifier, session } = this.#replicas;
    const [before, now] = [this.#latest(name), Date.now()];
    const risingSince = before && state && state.version > before.version ? before.risingSince : now;
    this.#staged.set(name, state && { ...state, heardAt: now, heardBy: session.key, risingSince });
    if (!notifier.defersChanges) this.onWhole();
  }

  #markUsed(name: string): void {
    this.#copies.markUsed(name);
    this.#saver.saveSoon();
  }

  #release(watch: Watch): void {
    for (const replica of this.#preloaded.get(watch) ?? []) replica.release();
    this.#preloaded.delete(watch);
    watch.hasStoredCopies = false;
  }
}

function nameOf(handle: BaseRecordHandle): string {
  if (handle instanceof LiveQuery) return queryNameOf(handle.topic!, handle.query);
  return handle instanceof Watch ? watchNameOf(handle.topic!) : handle.topic!;
}

/**
 * The result has a stamp that no record has. So the node sends the record afresh, and a whole value that is made from this
 * one is merged. Without a copy there is a result only if an edit replaces the whole value.
 */
function withEdits(copy: State | undefined, edits: readonly Edit[] | undefined): State | undefined {
  if (!edits || (!copy && edits.every(({ type }) => type === MessageType.Patch))) return copy;
  const value = edits.reduce((before, edit) => edit.applyTo(before), copy?.value);
  return { version: copy?.version ?? 0, stamp: INVALID_STAMP, value };
}

function setState(replica: Replica, { version, stamp, value }: State): void {
  Object.assign(replica, { version, stamp, value, isLoaded: true });
  // Stored copies include the writes that have been confirmed.
  replica.writes?.dropConfirmed();
  replica.onWritesChanged();
}
