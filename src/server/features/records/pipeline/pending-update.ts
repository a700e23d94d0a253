import { encodePatched, encodeReplaced, MessageType } from '../../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../../protocol/errors.ts';
import type { Span } from '../../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../../protocol/message-writer.ts';
import { ABSENT_STAMP, Condition, nextStamp } from '../../../../protocol/records.ts';
import type { Config } from '../../../config/config.ts';
import { checkValueSize, type TopicSettings } from '../../../config/topics.ts';
import { withItem } from '../../../support/with-item.ts';
import { ONE_OFF_WRITER, type TransactionWrite, type Write } from '../adapter.ts';
import type { CheckedPatch } from '../value/checked-patch.ts';
import { writeDiff } from '../value/diff.ts';
import { RecordValue } from '../value/record-value.ts';
import { FIRST_FINGERPRINT, type LastWrite } from '../last-write.ts';
import { combinedValue, mayBeSlow, patchedValue, patchOf, preparePatches } from './slow-patches.ts';
import {
  hasExpired,
  LARGE_VALUE_BYTES,
  NO_ENTRY,
  type Entry,
  type LoggedChange,
  type RecordStore,
  type Update,
} from './store.ts';
import { ask, isAllowed, RecordChange, RuleWait } from './verdicts.ts';

/** Allows for the time that a repeat spends on its way. */
const REPEAT_SLACK_MS = 5000;
const NONE: never[] = [];

/**
 * The answer that a write gets if its commit is stored:
 *
 * - A number: it changed the record, and made that version.
 * - `repeated`: its client sent it again after a reconnect, and it was applied before.
 * - `conflict`: the record is not at the stamp that it named, so its client must merge and write again.
 * - `skipped`: it was not tried, because the write before it was not applied or it came over an older connection.
 * - `refused`: it failed with `error`.
 */
export type WriteOutcome =
  | number
  | { readonly kind: 'repeated'; readonly version: number }
  | { readonly kind: 'conflict' | 'skipped' }
  | { readonly kind: 'refused'; readonly error: unknown };

/** What the updates of one batch share. */
export interface BatchParts {
  readonly store: RecordStore;
  readonly config: Config;
  /** Holds the messages for subscribers. Each update keeps its own together. */
  readonly messages: MessageWriter;
  /** Whether a write so far, or its record, was large enough to have taken long. */
  hasLargeWrite: boolean;
}

/**
 * The next update of one record: its stored entry, with writes tried on top of it one after another. Nothing is stored
 * or sent from here, so an update can be thrown away and its writes tried again. A write that fails leaves the value as
 * it was, and the later ones are still tried. As a `Span`, it is the messages for subscribers.
 *
 * If the stored record has expired, the update begins with its deletion. So no write, rule or read sees such a record.
 */
export class PendingUpdate implements Update, Span {
  readonly name: string;
  readonly base: Entry;
  next: Entry | undefined;
  patches: Uint8Array[] | undefined = NONE;
  logged: LoggedChange[] | undefined;
  writes: Write[] = NONE;
  /** One for each of `writes`. */
  outcomes: WriteOutcome[] = NONE;
  turn: Update['turn'];
  start: number;
  end: number;

  readonly #parts: BatchParts;
  /** Kept out of the map, since most updates have one writer. */
  #newestWrite: LastWrite | undefined;
  #otherWrites: Map<string, LastWrite> | undefined;

  constructor(name: string, base: Entry, parts: BatchParts) {
    this.name = name;
    this.base = base;
    this.#parts = parts;
    this.start = this.end = parts.messages.length;
    if (hasExpired(base, parts.store)) this.#expire();
  }

  /** The record after its expiry, if that was due, and the writes so far. */
  get state(): Entry {
    return this.next ?? this.base;
  }

  get expiresAt(): number {
    return this.state.expiresAt;
  }

  get lastWrites(): readonly LastWrite[] {
    if (this.#otherWrites) return [...this.#otherWrites.values(), this.#newestWrite!];
    return this.#newestWrite ? [this.#newestWrite] : NONE;
  }

  get bytes(): Uint8Array {
    return this.#parts.messages.bytes;
  }

  get changes(): Uint8Array | undefined {
    return this.next && this.bytes.subarray(this.start, this.end);
  }

  /**
   * Tries a write and adds its outcome, unless it has to wait for an access rule. `isHeld` says that other writes to the
   * record wait for this one. Throws a `StoreReadError` if the writer's last write cannot be read.
   */
  add(write: Write, isHeld = false): RuleWait | undefined {
    if (this.end < this.#parts.messages.length) this.#moveMessagesToEnd();
    const lastWrite = this.#lastWriteOf(write);
    let outcome: WriteOutcome;
    try {
      outcome = this.#outcomeUnlessNew(write, lastWrite) ?? this.#tryNew(write, lastWrite, isHeld);
    } catch (wait) {
      if (wait instanceof RuleWait) return wait;
      throw wait;
    }
    this.writes = withItem(this.writes, write);
    this.outcomes = withItem(this.outcomes, outcome);
    return undefined;
  }

  /** The outcome of a write that is not to be tried, such as a repeat. It adds nothing. Throws like `add`. */
  outcomeUnlessNew(write: Write): Exclude<WriteOutcome, number> | undefined {
    return this.#outcomeUnlessNew(write, this.#lastWriteOf(write));
  }

  /** For a repeat whose transaction is not applied. Unless `isRefused`, it may come again with the same id. */
  leaveUnapplied(write: Write, isRefused: boolean): void {
    const lastWrite = this.#lastWriteOf(write);
    if (this.#outcomeUnlessNew(write, lastWrite)) return;
    this.#noteUnapplied(write, lastWrite, isRefused ? write.id : 0);
  }

  /**
   * This is what makes a write count exactly once. A client that reconnects sends its unanswered writes again, with an
   * `age` above 0: such a write is called a repeat. Each write names the `previous` one of its writer, and applies only
   * directly after that. So an unanswered write whose id is not above that of the writer's last write has been applied.
   */
  #outcomeUnlessNew(
    { id, previous, epoch, age }: Write,
    lastWrite: LastWrite | undefined,
  ): Exclude<WriteOutcome, number> | undefined {
    if (lastWrite && epoch !== lastWrite.epoch && epoch >= FIRST_FINGERPRINT) {
      const message = 'The Idempotency-Key was used for a different request to this record: use a new key for each';
      return { kind: 'refused', error: new MillraceError('INVALID_OPTION', message) };
    }
    if (lastWrite && epoch < lastWrite.epoch) return { kind: 'skipped' };
    if (lastWrite && id <= lastWrite.id) return { kind: 'repeated', version: lastWrite.version };
    if (age > 0 && !lastWrite?.id && this.#mayHaveForgotten(age)) {
      const message = 'The write was sent too long ago to tell whether it was applied (limits.repeatMs)';
      return { kind: 'refused', error: new MillraceError('OUTCOME_UNKNOWN', message) };
    }
    return previous === 0 || previous === lastWrite?.id ? undefined : { kind: 'skipped' };
  }

  /** The updates of a transaction are all made before any is filled. */
  #moveMessagesToEnd(): void {
    const { messages } = this.#parts;
    const { length } = messages;
    this.end = messages.appendSpan(this).length;
    this.start = length;
  }

  #mayHaveForgotten(age: number): boolean {
    const { store, config } = this.#parts;
    const { repeatMs } = config.limits;
    return age + Math.min(REPEAT_SLACK_MS, repeatMs / 4) >= Math.min(repeatMs, store.rememberedMs(this.name));
  }

  /** Throws nothing but a `RuleWait`. */
  #tryNew(write: Write, lastWrite: LastWrite | undefined, isHeld: boolean): WriteOutcome {
    try {
      return this.#try(write, lastWrite, isHeld);
    } catch (error) {
      if (error instanceof RuleWait) throw error;
      // Nothing is stored for a writer who may not even read the record.
      if (write.age > 0 && isAllowed('read', write)) this.#noteUnapplied(write, lastWrite, write.id);
      return { kind: 'refused', error };
    }
  }

  /** Checks the write's condition, works out the new value, asks the write rule, and then applies the write. */
  #try(write: TransactionWrite, lastWrite: LastWrite | undefined, isHeld: boolean): WriteOutcome {
    const { type, body, condition, expected } = write;
    const { version, stamp, value: before } = this.state;
    if (body.length + (before?.size ?? 0) > LARGE_VALUE_BYTES) this.#parts.hasLargeWrite = true;
    const patch = type === MessageType.Patch ? this.#patchOf(write, isHeld) : undefined;
    const isConflict = condition === Condition.Stamp && expected !== stamp;
    // A `test` operation reveals something of the value whether it passes or not, and a conflict reveals all of it.
    if (patch?.hasTests || isConflict) ask('read', write);
    if (isConflict) {
      this.#noteUnapplied(write, lastWrite, 0);
      return { kind: 'conflict' };
    }

    const settings = this.#parts.config.topics.settingsOf(this.name);
    let value: RecordValue | undefined;
    try {
      if (condition === Condition.Version && expected !== version) {
        throw new MillraceError('CONFLICT', `The record is not at version ${expected}`);
      }
      if (patch) value = patchedValue(write, patch, this.state);
      else if (write.steps) value = combinedValue(write);
      else if (type === MessageType.Put) value = new RecordValue(body);
      if (value) checkValueSize(settings, value.size, this.name);
    } catch (error) {
      // The reason for a failure reveals something of the record, so the writer must be allowed either to read the
      // record or to write it back unchanged. Otherwise it gets the rule's refusal.
      if (!isAllowed('read', write)) ask('rewrite', write, new RecordChange(this.state, before, true), isHeld);
      this.#noteUnapplied(write, lastWrite, write.id);
      throw error;
    }
    ask('write', write, new RecordChange(this.state, value, patch !== undefined), isHeld);
    if (lastWrite && write.id <= lastWrite.refusedId && write.epoch === lastWrite.epoch) {
      throw new MillraceError('UNAVAILABLE', 'The write was refused, and the reason was lost with a connection');
    }
    return this.#apply(write, value, patch, settings);
  }

  #patchOf(write: Write, isHeld: boolean): CheckedPatch {
    const { limits } = this.#parts.config;
    if (mayBeSlow(write, this.state)) {
      this.#parts.hasLargeWrite = true;
      preparePatches(write, [write], [this], limits, isHeld);
    }
    return patchOf(write, limits);
  }

  /** Returns the version that the write makes. */
  #apply(
    write: Write,
    value: RecordValue | undefined,
    patch: CheckedPatch | undefined,
    settings: TopicSettings,
  ): number {
    const { writer, id, epoch } = write;
    const before = this.state;
    const version = value ? before.version + 1 : 0;
    const stamp = nextStamp(before.stamp, writer.seed, id);
    this.#encodeChange(version, stamp, value, patch);
    const expiresAt = value ? this.#expiryAfter(write, settings) : 0;
    this.next = { version, stamp: value ? stamp : ABSENT_STAMP, value, expiresAt };
    this.patches = this.patches && patch?.isReplayable ? withItem(this.patches, patch.relayed) : undefined;
    this.#logChange(before, writer.user.id, false, patch);
    this.#noteLastWrite({ writerId: writer.writerId, id, version, epoch, refusedId: 0 });
    return version;
  }

  /** A write that builds on the stored value keeps its expiry too, unless a `ttl` applies. */
  #expiryAfter({ type, condition, ttl }: Write, settings: TopicSettings): number {
    const lifeMs = ttl || settings.ttl;
    if (lifeMs) return Math.ceil(this.#parts.store.now()) + lifeMs;
    const buildsOnValue = type === MessageType.Patch || condition === Condition.Stamp;
    return buildsOnValue && ttl === undefined ? this.state.expiresAt : 0;
  }

  /** The message has a stamp that no write makes, so no client takes the deletion for its own. */
  #expire(): void {
    this.#encodeChange(0, ABSENT_STAMP, undefined, undefined);
    this.next = NO_ENTRY;
    this.patches = undefined;
    this.#logChange(this.base, undefined, true);
  }

  /**
   * Notes the step from `before` to `next` for change feeds. Call it each time that `next` is set. An expiry has no
   * `user`. Deleting a record that does not exist is no change.
   */
  #logChange(before: Entry, user: string | undefined, isExpired: boolean, patch?: CheckedPatch): void {
    const { topics } = this.#parts.config;
    const entry = this.next!;
    if (!topics.hasChanges || !(entry.value || before.value) || !topics.settingsOf(this.name).changes) return;
    const operations = patch?.isReplayable ? patch.relayed : undefined;
    this.logged = withItem(this.logged ?? NONE, { entry, baseStamp: before.stamp, patch: operations, user, isExpired });
  }

  /**
   * Encodes the one message that all subscribers get for a write: `Patched` with operations, or `Replaced` with the
   * whole value. A new record always goes whole, since subscribers have no copy to patch.
   */
  #encodeChange(version: number, stamp: number, value: RecordValue | undefined, patch: CheckedPatch | undefined): void {
    const { messages, config } = this.#parts;
    const { stamp: baseStamp, value: before } = this.state;
    let isDelta = false;
    if (before && value && config.topics.settingsOf(this.name).deltas) {
      encodePatched(messages, this.name, version, stamp, baseStamp);
      if (patch?.isReadableByAll) messages.encoded(patch.relayed);
      isDelta =
        patch?.isReadableByAll || (isWorthComparing(before, value) && writeDiff(messages, before.bytes, value.bytes));
    }
    if (!isDelta) encodeReplaced(messages, this.name, version, stamp, baseStamp, value?.bytes);
    this.end = messages.end().length;
  }

  #lastWriteOf(write: Write): LastWrite | undefined {
    const { writerId } = write.writer;
    if (writerId === ONE_OFF_WRITER) return undefined;
    if (this.#newestWrite?.writerId === writerId) return this.#newestWrite;
    return this.#otherWrites?.get(writerId) ?? this.#parts.store.lastWriteOf(write, this.base);
  }

  /**
   * Keeps a repeat that was not applied from being applied by its first sending, which may still be on its way to some
   * node. A client's repeat has a newer `epoch`, which makes that sending be skipped. An edge's repeat has the same
   * one, so the id of a write that is refused for good is stored too.
   */
  #noteUnapplied({ writer: { writerId }, epoch, age }: Write, lastWrite: LastWrite | undefined, id: number): void {
    const refusedId = Math.max(id, lastWrite?.epoch === epoch ? lastWrite.refusedId : 0);
    if (age === 0 || (lastWrite?.epoch === epoch && lastWrite.refusedId === refusedId)) return;
    this.#noteLastWrite({ writerId, id: lastWrite?.id ?? 0, version: lastWrite?.version ?? 0, epoch, refusedId });
  }

  #noteLastWrite(lastWrite: LastWrite): void {
    if (lastWrite.writerId === ONE_OFF_WRITER) return;
    const newest = this.#newestWrite;
    this.#newestWrite = lastWrite;
    if (!newest || newest.writerId === lastWrite.writerId) return;
    (this.#otherWrites ??= new Map()).set(newest.writerId, newest).delete(lastWrite.writerId);
  }
}

/**
 * Finding a difference goes over both values in one step. So a large value that loses most of its bytes is sent whole,
 * which keeps that work in proportion to what the writer has sent.
 */
function isWorthComparing(before: RecordValue, after: RecordValue): boolean {
  return before.size < LARGE_VALUE_BYTES || before.size <= 2 * after.size;
}
