import { encodeChangedRecord, encodeOk, encodeOutdated } from '../../../../protocol/codec.generated.ts';
import { compose, type Connection } from '../../../connection/connection.ts';
import { NIL } from '../../../adapters/watched-map.ts';
import type { ChangedRecord, TransactionListener } from '../adapter.ts';
import { ConflictBudget } from '../writer.ts';

/** Past this size the changed records are left out of `Outdated`, and the client reads them again. */
const MAX_CHANGED_BYTES = 64 * 1024;

/** Answers one transaction over a connection: its client's own, or that of its edge. */
export class TransactionAnswers implements TransactionListener {
  readonly #connection: Connection;
  readonly #replyId: number;
  readonly #onAnswered: ((isCommitted: boolean) => void) | undefined;

  constructor(connection: Connection, replyId: number, onAnswered?: (isCommitted: boolean) => void) {
    this.#connection = connection;
    this.#replyId = replyId;
    this.#onAnswered = onAnswered;
  }

  onCommitted(versions: readonly number[]): void {
    const answer = encodeOk(compose(), this.#replyId);
    for (const version of versions) answer.uint(version);
    this.#connection.send(answer);
    this.#onAnswered?.(true);
  }

  onOutdated(changed: readonly ChangedRecord[]): void {
    const bytes = changed.reduce((sum, { name, value }) => sum + name.length + (value?.length ?? 0), 0);
    const fits = bytes <= MAX_CHANGED_BYTES && this.#connection.stateOf(ConflictBudget).spend(bytes);
    const answer = encodeOutdated(compose(), this.#replyId);
    for (const { name, version, stamp, value } of fits ? changed : []) {
      encodeChangedRecord(answer, name, version, stamp, value ?? NIL);
    }
    this.#connection.send(answer);
    this.#onAnswered?.(false);
  }

  onRefused(error: unknown): void {
    this.#connection.fail(this.#replyId, error);
    this.#onAnswered?.(false);
  }
}
