import {
  decodeConflict,
  decodeGetResult,
  decodeWriteResult,
  encodeDelete,
  encodeExpiringPut,
  encodeGet,
  encodePut,
  MessageType,
} from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { ABSENT_STAMP, Condition } from '../../../protocol/records.ts';
import type { RecordSnapshot } from '../../features/records/adapter.ts';
import type { HttpSession, HttpSessions } from '../../node/http-session.ts';
import { SLICE_BYTES } from '../../support/slices.ts';
import type { HttpCaller } from './caller.ts';
import type { Idempotency } from './idempotency.ts';

/** How often an update starts over because others wrote first. */
const MAX_ATTEMPTS = 64;
/** A version that no record reaches. */
const NO_VERSION = Number.MAX_SAFE_INTEGER;

/** The record after a write. It has no value if the write deleted it, or was a repeat whose value is gone. */
export interface WriteOutcome {
  readonly version: number;
  readonly value: Uint8Array | undefined;
}

type Change = (state: RecordSnapshot) => Promise<Uint8Array | undefined>;

/** One record, as an HTTP session reads and writes it. */
export class HttpRecord {
  readonly name: string;
  /** The `ttl` of its writes, as `Write` has it. */
  ttl: number | undefined;
  readonly #idempotency: Idempotency | undefined;
  readonly #session: HttpSession;
  readonly #sessions: HttpSessions;

  constructor({ session, node, idempotency }: HttpCaller, name: string) {
    this.#idempotency = idempotency;
    this.#sessions = node.httpSessions;
    this.#session = session;
    this.name = name;
  }

  read(): Promise<RecordSnapshot> {
    return this.#session.request({ encode: (to, id) => encodeGet(to, id, this.name), isRead: true }).then(resultOfGet);
  }

  /** Deletes the record if there is no `value`. Fails with `CONFLICT` unless it is at `ifVersion`. */
  async write(value: Uint8Array | undefined, ifVersion?: number): Promise<WriteOutcome> {
    const condition = ifVersion === undefined ? Condition.None : Condition.Version;
    const answer = await this.#send(value, condition, ifVersion ?? 0);
    if (answer.type !== MessageType.Ok) throw this.#busy();
    return { version: decodeWriteResult(answer).version, value };
  }

  /**
   * Reads the record and writes the result of `change`, retrying if another write came in between. Updates of one
   * record on one node run one at a time, so that they do not conflict with one another. Fails with `UNAVAILABLE` after
   * `MAX_ATTEMPTS`.
   */
  async update(change: Change): Promise<WriteOutcome> {
    // Reading before joining the queue keeps a caller who may not read from delaying the others. A large value is not
    // held in the queue, but read again.
    const first = await this.#readForUpdate().then((state) =>
      (state.value?.length ?? 0) > SLICE_BYTES ? undefined : state,
    );
    return this.#sessions.runExclusive(this.name, () => this.#updateFrom(first, change));
  }

  /** An update goes on to wait for other updates and for rules, which must not hold up other large reads. */
  #readForUpdate(): Promise<RecordSnapshot> {
    return this.read().finally(() => this.#session.endLargeRead());
  }

  async #updateFrom(first: RecordSnapshot | undefined, change: Change): Promise<WriteOutcome> {
    let state = first ?? (await this.#readForUpdate());
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      let value: Uint8Array | undefined;
      try {
        value = await change(state);
      } catch (error) {
        return outcomeOfRepeat(await this.#versionIfRepeat(error), state);
      }
      const answer = await this.#send(value, Condition.Stamp, state.stamp);
      if (answer.type === MessageType.Ok) {
        const { version } = decodeWriteResult(answer);
        return version === state.version + 1 ? { version, value } : outcomeOfRepeat(version, state);
      }
      state = answer.type === MessageType.Conflict ? snapshotOf(answer) : await this.#readForUpdate();
    }
    throw this.#busy();
  }

  /**
   * A change may not fit the record because its own first request has been applied. A write that can never apply finds
   * that out, since a repeat is confirmed before its condition is looked at. Otherwise this throws `error`.
   */
  async #versionIfRepeat(error: unknown): Promise<number> {
    if (!this.#idempotency) throw error;
    const answer = await this.#send(undefined, Condition.Version, NO_VERSION).catch((cause: unknown) => {
      throw cause instanceof MillraceError && cause.code === 'CONFLICT' ? error : cause;
    });
    if (answer.type !== MessageType.Ok) throw this.#busy();
    return decodeWriteResult(answer).version;
  }

  #send(value: Uint8Array | undefined, condition: Condition, expected: number): Promise<MessageReader> {
    const { name, ttl } = this;
    const epoch = this.#idempotency?.epoch ?? 0;
    // The zeros are `previous` and `age`: the write depends on no other, and this request has not sent it before.
    return this.#session.request({
      id: this.#idempotency?.writeId,
      encode(to, id) {
        if (!value) return encodeDelete(to, id, name, 0, epoch, 0, condition, expected);
        if (ttl === undefined) return encodePut(to, id, name, 0, epoch, 0, condition, expected, value);
        return encodeExpiringPut(to, id, name, 0, epoch, 0, condition, expected, ttl, value);
      },
    });
  }

  #busy(): MillraceError {
    const message = 'Nothing was changed, because others keep writing to the record: try again';
    return new MillraceError('UNAVAILABLE', message, { topic: this.name });
  }
}

function resultOfGet(answer: MessageReader): RecordSnapshot {
  return answer.hasMore ? decodeGetResult(answer) : { version: 0, stamp: ABSENT_STAMP, value: undefined };
}

function outcomeOfRepeat(version: number, current: RecordSnapshot): WriteOutcome {
  return { version, value: version === current.version ? current.value : undefined };
}

function snapshotOf(conflict: MessageReader): RecordSnapshot {
  const { version, stamp } = decodeConflict(conflict);
  return { version, stamp, value: conflict.hasMore ? conflict.encoded() : undefined };
}
