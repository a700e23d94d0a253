import {
  decodeConflict,
  decodeWriteResult,
  encodeEdgeWrite,
  encodeWriteHeader,
  MessageType,
} from '../../../../protocol/codec.generated.ts';
import { UNUSED_ADMIN_NAME } from '../../../../protocol/edge.ts';
import { MillraceError } from '../../../../protocol/errors.ts';
import type { MessageReader } from '../../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../../protocol/message-writer.ts';
import { isAdminName } from '../../../../protocol/names.ts';
import { expiringTypeOf } from '../../../../protocol/records.ts';
import { ENVELOPE_BYTES } from '../../../../protocol/session.ts';
import { valueTooLarge } from '../../../../protocol/values.ts';
import type { Access } from '../../../access/access.ts';
import type { FailureCause, OriginRequest } from '../../../adapters/upstream/requests.ts';
import type { Uplink } from '../../../adapters/upstream/uplink.ts';
import { RenewedMap } from '../../../support/renewed-map.ts';
import type { Wait } from '../../../support/wait.ts';
import { withItem } from '../../../support/with-item.ts';
import type { Write } from '../adapter.ts';
import { copyOfValue } from './reads.ts';
import { RepeatableRequest } from './repeatable-request.ts';

/** The space reserved for the fields of an edge's `Request` that surround a write's body. */
const REQUEST_FIELD_BYTES = 2048;

/** The logins that are known to be valid. An `Access` never changes its verdicts. */
const validLogins = new WeakSet<Access>();

/** Called when the origin has stored a write, before the writer is answered. */
type ConfirmationListener = (name: string, version: number, isRepeat: boolean) => void;

/**
 * Takes an edge's writes to the origin, which applies the rules and stores each once. A write whose answer was lost
 * with the connection is sent again as a repeat, just as its client would send it.
 */
export class UpstreamWrites {
  readonly uplink: Uplink;
  readonly valueBytes: number;
  readonly onConfirmed: ConfirmationListener;

  /** By name, the writes that have no answer, oldest first. Each has the callbacks that wait for its answer. */
  readonly #pending = new RenewedMap<string, Map<Write, (() => void)[] | undefined>>();

  constructor(uplink: Uplink, valueBytes: number, onConfirmed: ConfirmationListener) {
    this.uplink = uplink;
    this.valueBytes = valueBytes;
    this.onConfirmed = onConfirmed;
  }

  add(write: Write): void {
    this.track(write);
    this.uplink.requests.send(new WriteRequest(this, write));
  }

  /** Counts the write as unanswered until `remove`. */
  track(write: Write): void {
    let writes = this.#pending.get(write.name);
    if (!writes) this.#pending.set(write.name, (writes = new Map()));
    writes.set(write, undefined);
  }

  remove(write: Write): void {
    const writes = this.#pending.get(write.name)!;
    for (const callback of writes.get(write) ?? []) queueMicrotask(callback);
    if (writes.delete(write) && writes.size === 0) this.#pending.delete(write.name);
  }

  /** Calls `callback` once the writes to the record that have come over `connection` are answered, or now if they are. */
  afterWrites(name: string, connection: object | undefined, callback: () => void): void {
    const writes = this.#pending.get(name);
    if (!writes) return callback();
    const ahead = [...writes.keys()].filter(({ writer }) => writer.connection === connection);
    const next = (): void => {
      const last = ahead.findLast((write) => writes.has(write));
      if (last) writes.set(last, withItem(writes.get(last) ?? [], next));
      else callback();
    };
    next();
  }

  /** Whether a client has sent a write again, and so cannot tell whether a state of the record holds it. */
  hasRepeats(name: string): boolean {
    return [...(this.#pending.get(name)?.keys() ?? [])].some(({ age }) => age > 0);
  }
}

class WriteRequest extends RepeatableRequest implements OriginRequest {
  readonly name: string;

  readonly #owner: UpstreamWrites;
  readonly #write: Write;

  constructor(owner: UpstreamWrites, write: Write) {
    super(write.age);
    this.#owner = owner;
    this.#write = write;
    this.name = write.name;
  }

  /** Checks what the origin trusts the edge with: that the login is still valid, and access to admin-only names. */
  check(): Wait {
    const { name } = this;
    const { access } = this.#write.writer;
    const { valueBytes } = this.#owner;
    if (this.#write.body.length > valueBytes + ENVELOPE_BYTES - REQUEST_FIELD_BYTES)
      throw valueTooLarge(valueBytes, name);
    if (isAdminName(name)) return access.check({ verb: 'write', kind: 'record', name });
    return checkLogin(access);
  }

  encode(to: MessageWriter, requestId: number): MessageWriter {
    const { writer, type, id, name, previous, epoch, condition, expected, body } = this.#write;
    // An origin without expiry has no expiry to remove either.
    const ttl = this.#write.ttl || (this.#write.ttl === 0 && this.#originHasExpiry ? 0 : undefined);
    const age = this.nextAge();
    encodeEdgeWrite(to, requestId, this.#owner.uplink.slotOf(writer), ttl === undefined ? type : expiringTypeOf(type));
    encodeWriteHeader(to, id, name, previous, epoch, age, condition, expected);
    if (ttl === undefined) return to.encoded(body);
    to.capability = 'expiry';
    return to.uint(ttl).encoded(body);
  }

  onAnswer(message: MessageReader): void {
    const write = this.#write;
    if (message.type === MessageType.Ok) return this.#onStored(message);
    this.#owner.remove(write);
    if (message.type === MessageType.Skipped) return write.writer.onSkipped(write);
    const { version, stamp } = decodeConflict(message);
    write.writer.onConflict(write, { version, stamp, value: copyOfValue(message) });
  }

  onFail(error: MillraceError, cause: FailureCause): void {
    const write = this.#write;
    const isInDoubt = cause !== 'refused' && this.mayBeApplied;
    this.#owner.remove(write);
    write.writer.onRefused(
      write,
      isInDoubt ? new MillraceError('OUTCOME_UNKNOWN', `${error.message}, and the origin may hold the write`) : error,
    );
  }

  get #originHasExpiry(): boolean {
    return this.#owner.uplink.welcome?.capabilities?.includes('expiry') ?? false;
  }

  #onStored(result: MessageReader): void {
    const { version } = decodeWriteResult(result);
    const covered: WriteRequest[] = [];
    while (result.hasMore) covered.push(this.#owner.uplink.requests.forget(result.uint()) as WriteRequest);
    this.#owner.onConfirmed(this.name, version, this.wasRepeated);
    for (const [index, earlier] of covered.entries()) earlier.#confirm(version - covered.length + index, true);
    this.#confirm(version, false);
  }

  #confirm(version: number, isCovered: boolean): void {
    this.#owner.remove(this.#write);
    this.#write.writer.onApplied(this.#write, version, isCovered);
  }
}

/** Throws if the login has ended. */
export function checkLogin(access: Access): Wait {
  if (validLogins.has(access)) return;
  try {
    // This tests whether the login is still valid, since no rule applies to an admin-only name. `DENIED` is the normal
    // answer for a user who is no admin. Any other error means that the login has ended.
    const wait = access.check({ verb: 'write', kind: 'record', name: UNUSED_ADMIN_NAME });
    if (wait) return wait;
  } catch (error) {
    if ((error as MillraceError).code !== 'DENIED') throw error;
  }
  validLogins.add(access);
}
