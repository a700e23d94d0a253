import { encodeChangedRecord, encodeOk, encodeOutdated } from '../../../../protocol/codec.generated.ts';
import { compose, type Connection } from '../../../connection/connection.ts';
import { NIL } from '../../../adapters/watched-map.ts';
import type { Wait } from '../../../support/wait.ts';
import type { ChangedRecord, Transaction, TransactionEvent, TransactionListener, Writer } from '../adapter.ts';
import { ConflictBudget, type ClientWriter } from '../writer.ts';

/** Past this size the changed records are left out of `Outdated`, and the client reads them again. */
const MAX_CHANGED_BYTES = 64 * 1024;

/** The memory of one waiting part of a transaction, beyond its bytes. */
const PART_BYTES = 512;

/** Sends an event of a transaction that is committed, and so has been checked. */
export type EventPublisher = (writer: Writer, event: TransactionEvent) => void;

/** How many commits a node has answered in each way. */
export type TransactionCounts = Record<'committed' | 'outdated' | 'refused', number>;

/** What the answers to all of a node's transactions share. */
export interface AnswerParts {
  readonly publish: EventPublisher;
  readonly counts: TransactionCounts;
}

/** Answers one transaction over a connection: its client's own, or that of its edge. */
export class TransactionAnswers implements TransactionListener {
  readonly transaction: Transaction;

  readonly #connection: Connection;
  readonly #replyId: number;
  readonly #parts: AnswerParts;
  #backlogOf: ClientWriter | undefined;

  constructor(connection: Connection, replyId: number, transaction: Transaction, parts: AnswerParts) {
    this.#connection = connection;
    this.#replyId = replyId;
    this.transaction = transaction;
    this.#parts = parts;
  }

  /** Counts the transaction among a client's unanswered writes. Its later messages must wait for any returned promise. */
  countFor(writer: ClientWriter): Wait {
    this.#backlogOf = writer;
    return writer.backlog.add(memoryOf(this.transaction));
  }

  onCommitted(versions: readonly number[]): void {
    const answer = encodeOk(compose(), this.#replyId);
    for (const version of versions) answer.uint(version);
    this.#connection.send(answer);
    const onConfirmed = this.#backlogOf?.onConfirmed;
    if (onConfirmed) for (const { name } of this.transaction.writes) onConfirmed(name);
    this.#onAnswered('committed');
  }

  onOutdated(changed: readonly ChangedRecord[]): void {
    const bytes = changed.reduce((sum, { name, value }) => sum + name.length + (value?.length ?? 0), 0);
    const fits = bytes <= MAX_CHANGED_BYTES && this.#connection.stateOf(ConflictBudget).spend(bytes);
    const answer = encodeOutdated(compose(), this.#replyId);
    for (const { name, version, stamp, value } of fits ? changed : []) {
      encodeChangedRecord(answer, name, version, stamp, value ?? NIL);
    }
    this.#connection.send(answer);
    this.#onAnswered('outdated');
  }

  onRefused(error: unknown): void {
    this.#connection.fail(this.#replyId, error);
    this.#onAnswered('refused');
  }

  onEventsDue(): void {
    const { writer, events } = this.transaction;
    for (const event of events) this.#parts.publish(writer, event);
  }

  #onAnswered(outcome: keyof TransactionCounts): void {
    this.#parts.counts[outcome]++;
    this.#backlogOf?.backlog.remove(memoryOf(this.transaction));
  }
}

function memoryOf({ parts, reads, writes, events }: Transaction): number {
  return parts.length + PART_BYTES * (reads.length + writes.length + events.length);
}
