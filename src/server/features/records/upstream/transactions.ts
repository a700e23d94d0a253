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
import { RepeatableRequest } from './repeatable-request.ts';
import { checkLogin, type UpstreamWrites } from './writes.ts';

/** Takes a transaction from an edge to the origin, in the same way as a single write. The origin emits its events. */
export class TransactionRequest extends RepeatableRequest implements OriginRequest {
  readonly #owner: UpstreamWrites;
  readonly #transaction: Transaction;
  readonly #listener: TransactionListener;

  constructor(owner: UpstreamWrites, transaction: Transaction, listener: TransactionListener) {
    super(transaction.age);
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
    const { writer, id, epoch, wantsHold, parts } = this.#transaction;
    const age = this.nextAge();
    encodeEdgeTransact(to, requestId, this.#owner.uplink.slotOf(writer));
    return encodeTransactionHeader(to, id, epoch, age, wantsHold).encoded(parts);
  }

  onAnswer(message: MessageReader): void {
    const { writes } = this.#transaction;
    this.#finish();
    if (message.type === MessageType.Outdated) return this.#listener.onOutdated(changedIn(message));
    const versions: number[] = [];
    while (message.hasMore) versions.push(message.uint());
    for (const [index, version] of versions.entries())
      this.#owner.onConfirmed(writes[index]!.name, version, this.wasRepeated);
    this.#listener.onCommitted(versions);
  }

  onFail(error: MillraceError, cause: FailureCause): void {
    const { writes } = this.#transaction;
    const isInDoubt = cause !== 'refused' && this.mayBeApplied && writes.length > 0;
    this.#finish();
    this.#listener.onRefused(
      isInDoubt
        ? new MillraceError('OUTCOME_UNKNOWN', `${error.message}, and the origin may hold the transaction`)
        : error,
    );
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
