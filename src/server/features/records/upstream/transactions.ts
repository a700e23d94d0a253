import {
  decodeChangedRecord,
  encodeEdgeTransact,
  encodeTransactionHeader,
  MessageType,
} from '../../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../../protocol/errors.ts';
import type { MessageReader } from '../../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../../protocol/message-writer.ts';
import { isAdminName } from '../../../../protocol/names.ts';
import type { Action } from '../../../access/access.ts';
import type { FailureCause, OriginRequest } from '../../../adapters/upstream/requests.ts';
import type { Wait } from '../../../support/wait.ts';
import type { ChangedRecord, Transaction, TransactionListener } from '../adapter.ts';
import { checkLogin, type UpstreamWrites } from './writes.ts';

/** Takes a transaction from an edge to the origin, in the same way as a single write. The origin emits its events. */
export class TransactionRequest implements OriginRequest {
  readonly whenOffline = 'repeat';

  readonly #owner: UpstreamWrites;
  readonly #transaction: Transaction;
  readonly #listener: TransactionListener;
  readonly #receivedAt = performance.now();
  #timesSent = 0;

  constructor(owner: UpstreamWrites, transaction: Transaction, listener: TransactionListener) {
    this.#listener = listener;
    this.#owner = owner;
    this.#transaction = transaction;
  }

  start(): void {
    for (const write of this.#transaction.writes) this.#owner.track(write);
    this.#owner.uplink.requests.send(this);
  }

  /** Checks what the origin trusts the edge with: that the login is still valid, and access to admin-only names. */
  check(): Wait {
    const { writer, reads, writes, recordCount, events } = this.#transaction;
    const actions = [
      ...reads.map(({ name }): Action => ({ verb: 'read', kind: 'record', name })),
      ...writes.slice(0, recordCount).map(({ name }): Action => ({ verb: 'write', kind: 'record', name })),
      ...events.map(({ name }): Action => ({ verb: 'emit', kind: 'event', name })),
    ];
    for (const action of actions) {
      const wait = isAdminName(action.name) && writer.access.check(action);
      if (wait) return wait;
    }
    return checkLogin(writer.access);
  }

  encode(to: MessageWriter, requestId: number): MessageWriter {
    const { writer, id, epoch, age, wantsHold, parts } = this.#transaction;
    const totalAge = this.#mayBeApplied ? age + 1 + Math.floor(performance.now() - this.#receivedAt) : 0;
    this.#timesSent++;
    encodeEdgeTransact(to, requestId, this.#owner.uplink.slotOf(writer));
    return encodeTransactionHeader(to, id, epoch, totalAge, wantsHold).encoded(parts);
  }

  onAnswer(message: MessageReader): void {
    const { writes, age } = this.#transaction;
    this.#finish();
    if (message.type === MessageType.Outdated) return this.#listener.onOutdated(changedIn(message));
    const versions: number[] = [];
    while (message.hasMore) versions.push(message.uint());
    const isRepeat = age > 0 || this.#timesSent > 1;
    for (const [index, version] of versions.entries()) this.#owner.onConfirmed(writes[index]!.name, version, isRepeat);
    this.#listener.onCommitted(versions);
  }

  onFail(error: MillraceError, cause: FailureCause): void {
    const { writes } = this.#transaction;
    const isInDoubt = cause !== 'refused' && this.#mayBeApplied && writes.length > 0;
    this.#finish();
    this.#listener.onRefused(
      isInDoubt
        ? new MillraceError('OUTCOME_UNKNOWN', `${error.message}, and the origin may hold the transaction`)
        : error,
    );
  }

  /** Whether the client or this edge has sent the transaction before. */
  get #mayBeApplied(): boolean {
    return this.#transaction.age > 0 || this.#timesSent > 0;
  }

  #finish(): void {
    for (const write of this.#transaction.writes) this.#owner.remove(write);
  }
}

function changedIn(message: MessageReader): ChangedRecord[] {
  const changed = [];
  while (message.hasMore) changed.push(decodeChangedRecord(message));
  return changed;
}
