import type { Row, Table } from '../../../adapters/local/table.ts';
import type { CommitEvent, NewEvent, StoredEvent } from '../adapter.ts';
import { admit } from '../emit-key.ts';
import { encodeStoredEvent } from '../stored-event.ts';
import {
  EMIT_KEYS,
  eventKey,
  EXPIRIES,
  expiryKey,
  HEAD_KEY,
  keysUnder,
  METADATA_KEY,
  nameInExpiryKey,
  NAMES,
  numberIn,
  orderKey,
  readEvent,
  readJson,
  toJson,
  type KeyState,
  type LogMetadata,
  type NameState,
} from './rows.ts';

/** The most names and events in one sweep, which bounds the time for which it holds a batch up. */
const SWEEP_STEPS = 1000;
const NOTHING = Buffer.alloc(0);

/**
 * The changes that one batch makes to a log: events appended, and events dropped for their age or number. Nothing shows
 * in the table until the result of `toRows` is written.
 */
export class PendingAppend {
  readonly events: StoredEvent[] = [];
  head: number;
  metadata: LogMetadata;
  /** No expiry key has an earlier time than this. */
  earliest: number;
  readonly #table: Table;
  readonly #rows = new Map<string, Buffer | undefined>();
  readonly #names = new Map<string, NameState>();
  /** By the key of their row. */
  readonly #emitKeys = new Map<string, KeyState>();

  constructor(table: Table, head: number, metadata: LogMetadata, earliest: number) {
    this.#table = table;
    this.head = head;
    this.metadata = metadata;
    this.earliest = earliest;
  }

  get(key: string): Buffer | undefined {
    return this.#rows.has(key) ? this.#rows.get(key) : this.#table.get(key);
  }

  setMetadata(metadata: LogMetadata): void {
    this.metadata = metadata;
    this.#rows.set(METADATA_KEY, toJson(metadata));
  }

  /**
   * Drops the events that have expired by `now`, up to `SWEEP_STEPS` of them, and forgets names that have been empty
   * for `graceMs`, as well as emits' keys that have not been used for that long. A name that cannot be read is passed to `onFailure` and skipped.
   */
  sweep(now: number, graceMs: number, onFailure: (cause: unknown, name: string) => void): void {
    if (this.earliest > now) return;
    const start = expiryKey(this.earliest, '');
    let steps = SWEEP_STEPS;
    this.earliest = Infinity;
    for (const key of keysUnder(this.#table, EXPIRIES, start)) {
      if (!this.#table.get(key)) continue;
      if (numberIn(key) > now || steps-- <= 0) {
        this.earliest = Math.min(this.earliest, numberIn(key));
        return;
      }
      const name = nameInExpiryKey(key);
      try {
        if (name.startsWith(EMIT_KEYS)) {
          this.#sweepEmitKey(key, name, now, graceMs);
          continue;
        }
        const state = this.#stateOf(name)!;
        if (state.first === state.end) {
          this.#forget(name, state);
          continue;
        }
        let oldest = readEvent(this, name, state.first);
        for (; oldest && oldest.time + state.ttl! <= now && steps-- > 0; oldest = readEvent(this, name, state.first)) {
          this.#drop(oldest, state);
        }
        this.#setExpiry(name, state, oldest ? oldest.time + state.ttl! : now + graceMs);
      } catch (cause) {
        onFailure(cause, name);
      }
    }
  }

  /** Throws if the name's rows cannot be read. All reads come first, so the event then leaves no trace. */
  append({ name, body, retention: { size, ttl, pattern }, time: given }: CommitEvent, now: number): void {
    const event: StoredEvent = { name, number: this.head + 1, time: given ?? now, body };
    // A name's indexes start at its first event's number, so that a name which was forgotten reuses none of its old
    // keys.
    const state = this.#stateOf(name) ?? {
      first: event.number,
      end: event.number,
      floor: 0,
      pattern,
      ttl,
      due: undefined,
    };
    const keepsExpiry = size > 0 && state.first < state.end && state.ttl === ttl;
    const dropped: StoredEvent[] = [];
    let firstKept = state.first;
    while (state.end - firstKept >= Math.max(size, 1)) dropped.push(this.#eventAt(name, firstKept++));
    if (size === 0) dropped.push(event);
    const oldest = keepsExpiry || !ttl || firstKept === state.end ? event : this.#eventAt(name, firstKept);

    this.head = event.number;
    this.#names.set(name, state);
    state.pattern = pattern;
    state.ttl = ttl;
    this.#rows.set(eventKey(name, state.end), encodeStoredEvent(event));
    this.#rows.set(orderKey(event.number), toJson([name, state.end++]));
    this.events.push(event);

    for (const each of dropped) this.#drop(each, state);
    if (!keepsExpiry) this.#setExpiry(name, state, ttl && oldest.time + ttl);
  }

  /** Like `append`, for an event with a key, which counts for `keepMs`. Returns whether the event is known to be stored. */
  appendOnce(event: NewEvent, now: number, keepMs: number, isDoubtful: boolean): boolean {
    const { key, number } = event.emitKey!;
    const rowKey = EMIT_KEYS + key;
    const stored = this.#emitKeys.get(rowKey) ?? readJson<KeyState>(this, rowKey);
    const range = admit(number, stored && stored.time + keepMs > now ? stored : undefined, isDoubtful);
    if (typeof range === 'string') return range === 'stored';
    this.append(event, now);
    this.#emitKeys.set(rowKey, { ...range, time: now });
    if (!stored) this.#addExpiry(rowKey, now + keepMs);
    return true;
  }

  toRows(): Row[] {
    for (const [rowKey, state] of this.#emitKeys) this.#rows.set(rowKey, toJson(state));
    for (const [name, state] of this.#names) this.#rows.set(NAMES + name, toJson(state));
    if (this.events.length > 0) this.#rows.set(HEAD_KEY, toJson(this.head));
    return Array.from(this.#rows, ([key, bytes]) => ({ key, bytes }));
  }

  /** A key keeps its first expiry key however often it is used, and gets a later one only here. */
  #sweepEmitKey(expiry: string, rowKey: string, now: number, keepMs: number): void {
    const due = (readJson<KeyState>(this, rowKey)?.time ?? 0) + keepMs;
    this.#rows.set(expiry, undefined);
    if (due > now) this.#addExpiry(rowKey, due);
    else this.#rows.set(rowKey, undefined);
  }

  #stateOf(name: string): NameState | undefined {
    const state = this.#names.get(name) ?? readJson<NameState>(this, NAMES + name);
    if (state) this.#names.set(name, state);
    return state;
  }

  #eventAt(name: string, index: number): StoredEvent {
    const event = readEvent(this, name, index);
    if (!event) throw new Error('a stored event is missing');
    return event;
  }

  #drop({ name, number }: StoredEvent, state: NameState): void {
    this.#removeWrittenOnce(eventKey(name, state.first++));
    if (state.floor > 0) this.#removeWrittenOnce(orderKey(state.floor));
    state.floor = number;
  }

  /** Removes a key that is never overwritten. If this batch added the key, it never reaches the table. */
  #removeWrittenOnce(key: string): void {
    if (!this.#rows.delete(key)) this.#rows.set(key, undefined);
  }

  /**
   * Removes the last rows of a name without events. The log keeps only the highest number lost under each topic
   * pattern.
   */
  #forget(name: string, state: NameState): void {
    this.#setExpiry(name, state, undefined);
    this.#names.delete(name);
    this.#rows.set(NAMES + name, undefined).set(orderKey(state.floor), undefined);
    const forgotten = new Map(this.metadata.forgotten);
    forgotten.set(state.pattern, Math.max(forgotten.get(state.pattern) ?? 0, state.floor));
    this.setMetadata({ ...this.metadata, forgotten: [...forgotten] });
  }

  /** Moves the name's expiry key to `time`, or removes the key. */
  #setExpiry(name: string, state: NameState, time: number | undefined): void {
    if (state.due !== undefined) this.#rows.set(expiryKey(state.due, name), undefined);
    state.due = time;
    if (time !== undefined) this.#addExpiry(name, time);
  }

  #addExpiry(name: string, time: number): void {
    this.#rows.set(expiryKey(time, name), NOTHING);
    this.earliest = Math.min(this.earliest, time);
  }
}
