import {
  decodeEcho,
  decodeGet,
  decodeList,
  decodeOpen,
  decodeRefresh,
  decodeWatch,
  encodeUnconflated,
  MessageType,
} from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader, Span } from '../../../protocol/message-reader.ts';
import { TRANSACTIONS } from '../../../protocol/messages.ts';
import { INVALID_STAMP } from '../../../protocol/records.ts';
import type { Action } from '../../access/access.ts';
import type { Config } from '../../config/config.ts';
import { Audiences } from '../../connection/audiences.ts';
import { compose, type Connection } from '../../connection/connection.ts';
import type { MessageHandler } from '../../connection/dispatcher.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import type { WriteLoad } from '../../connection/write-backlog.ts';
import type { FanOut } from '../../core/fan-out.ts';
import { after, type Wait } from '../../support/wait.ts';
import type { RecordAdapter, RecordSink, Transaction } from './adapter.ts';
import { ConnectionReads } from './connection-reads.ts';
import { GetRead, ListRead } from './one-off-reads.ts';
import { OpenRecord, Watch } from './subscriptions.ts';
import { ThrottledAudiences } from './throttled-audiences.ts';
import {
  TransactionAnswers,
  type AnswerParts,
  type EventPublisher,
  type TransactionCounts,
} from './transactions/answers.ts';
import { decodeTransaction } from './transactions/decode.ts';
import { ClientWriter, decodeWrite, WRITE_TYPES, type ConnectionWriter } from './writer.ts';

type ReadHandler = (reads: ConnectionReads, message: MessageReader) => Wait;

/**
 * Handles clients' record messages. It passes reads and writes to the adapter, and fans the adapter's changes out to
 * the connections that open or watch the records.
 */
export class RecordMessageHandler implements RecordSink {
  readonly audiences: Audiences;
  readonly transactionCounts: TransactionCounts = { committed: 0, outdated: 0, refused: 0 };
  /** Gets every change too, from the node's first query on. */
  queries: (Pick<RecordSink, 'deliver'> & { afterCommit(): void }) | undefined;
  /** Set while an edge has been given only a part of a commit. Resolves once it has the rest. */
  partialCommit: Promise<void> | undefined;
  /** Gives `Connection.stateOf` each connection's reader. */
  readonly readsByConnection = {
    createState: (connection: Connection) => new ConnectionReads(connection, this.#adapter, this.#parts),
  };

  readonly #adapter: RecordAdapter;
  readonly #parts: NodeParts;
  readonly #answerParts: AnswerParts;
  readonly #fanOut: FanOut;
  readonly #throttled: ThrottledAudiences;
  readonly #config: Config;
  readonly #load: WriteLoad;
  /** An HTTP request sends its write once, so it is repeated only if the adapter does that. */
  readonly #writers = {
    createState: (connection: Connection) =>
      new ClientWriter(connection, this.#load, connection.source.isHttp === true && !this.#adapter.mayRepeatWrites),
  };

  constructor(parts: NodeParts, adapter: RecordAdapter, publishEvent: EventPublisher) {
    const { fanOut, config, dispatcher } = parts;
    this.#adapter = adapter;
    this.#parts = parts;
    this.#load = { bytes: 0, share: adapter.writeShare };
    this.#answerParts = { publish: publishEvent, counts: this.transactionCounts };
    this.#fanOut = fanOut;
    this.#config = config;
    this.audiences = new Audiences(fanOut, adapter);
    this.#throttled = new ThrottledAudiences(this.audiences, fanOut, adapter);

    for (const type of WRITE_TYPES)
      dispatcher.on(type, (connection, message) => this.#onWrite(connection, type, message));

    dispatcher.on(MessageType.Transact, (connection, message) => this.#onTransact(connection, message));

    const { limits } = config;
    const paced =
      (handler: ReadHandler): MessageHandler =>
      (connection, message) => {
        const reads = connection.stateOf(this.readsByConnection);
        return after(handler(reads, message), () => reads.pacer.backpressure());
      };
    dispatcher.onRegistration(
      MessageType.Open,
      paced((reads, message) => {
        const { id, name, stamp = INVALID_STAMP, everyMs } = decodeOpen(message, limits);
        return this.#subscribe(name, new OpenRecord(reads, id), everyMs, stamp);
      }),
    );
    dispatcher.onRegistration(
      MessageType.Watch,
      paced((reads, message) => {
        const { id, selector, hasCopies = false, everyMs } = decodeWatch(message, limits);
        return this.#subscribe(selector, new Watch(reads, id, hasCopies), everyMs);
      }),
    );
    dispatcher.on(
      MessageType.Get,
      paced((reads, message) => {
        const { id, name } = decodeGet(message, limits);
        return new GetRead(reads, id, name).start();
      }),
    );
    dispatcher.on(
      MessageType.List,
      paced((reads, message) => {
        const { id, selector, limit, after: last } = decodeList(message, limits);
        return new ListRead(reads, id, selector, limit || Infinity, last).start();
      }),
    );
    dispatcher.on(
      MessageType.Refresh,
      paced((reads, message) => reads.refresh(decodeRefresh(message, limits).name)),
    );
    dispatcher.on(MessageType.Echo, (connection, message) =>
      connection.stateOf(this.readsByConnection).onEcho(decodeEcho(message).time, message.end - message.start),
    );
  }

  deliver(name: string, changes: Span): void {
    this.publish(this.audiences.route(name), name, changes);
    if (!this.#throttled.isEmpty) this.#throttled.deliver(name, changes);
    this.queries?.deliver(name, changes);
  }

  deliverTogether(deliver: () => Wait): void {
    this.#fanOut.group(() => {
      const rest = deliver();
      if (rest) {
        const ended = (this.partialCommit = rest.then(() => {
          if (this.partialCommit === ended) this.partialCommit = undefined;
        }));
      }
      this.queries?.afterCommit();
      return rest;
    });
  }

  /** Passes a transaction to the adapter, be it a client's or one that an edge relays. */
  transact(writer: ConnectionWriter, message: MessageReader, requestId?: number): TransactionAnswers {
    let transaction: Transaction;
    try {
      transaction = decodeTransaction(writer, message, this.#config);
    } catch (error) {
      this.transactionCounts.refused++;
      throw error;
    }
    const answers = new TransactionAnswers(
      writer.connection,
      requestId ?? transaction.id,
      transaction,
      this.#answerParts,
    );
    this.#adapter.transact(transaction, answers);
    return answers;
  }

  /** Sends the changes of one record to some audiences. Where the topic conflates, a slow reader skips them. */
  publish(route: readonly number[], name: string, changes: Span): void {
    if (route.length === 0) return;
    if (this.#config.topics.settingsOf(name).conflate) this.#fanOut.publishConflatable(route, changes);
    else this.#fanOut.publish(route, changes);
  }

  #onWrite(connection: Connection, type: number, message: MessageReader): Wait {
    const writer = connection.stateOf(this.#writers);
    const write = decodeWrite(writer, type, message, this.#config.limits);
    this.#adapter.write(write);
    return writer.count(write);
  }

  #onTransact(connection: Connection, message: MessageReader): Wait {
    if (!connection.source.isHttp && !connection.capabilities.includes(TRANSACTIONS)) {
      throw new MillraceError('INVALID_MESSAGE', `List the capability "${TRANSACTIONS}" in Hello first`);
    }
    const writer = connection.stateOf(this.#writers);
    const answers = this.transact(writer, message);
    // Each write and event counts as a message, and the `Transact` itself has been counted as the first.
    const { recordCount, events } = answers.transaction;
    connection.rateLimiter?.spend(0, Math.max(0, recordCount + events.length - 1));
    return answers.countFor(writer);
  }

  #subscribe(selector: string, subscription: OpenRecord | Watch, everyMs = 0, clientStamp?: number): Wait {
    const action: Action = { verb: 'read', kind: 'record', name: selector };
    const { reads, id } = subscription;
    return reads.connection.register(id, action, () => {
      if (clientStamp !== undefined) reads.keepClientStamp(id, clientStamp);
      try {
        if (everyMs > 0) this.#joinThrottled(action, subscription, everyMs);
        else this.audiences.join(action, subscription);
      } catch (error) {
        reads.forgetClientStamp(id);
        throw error;
      }
      reads.onJoin(subscription);
      if (reads.hasMarkers && !this.#config.topics.conflatesAll(selector))
        reads.connection.send(encodeUnconflated(compose(), id));
      return subscription;
    });
  }

  /** A writer does not wait for a period to end before it gets a state with its own write in it. */
  #joinThrottled(action: Action, subscription: OpenRecord | Watch, everyMs: number): void {
    const { reads, connection } = subscription;
    this.#throttled.join(action, subscription, everyMs);
    connection.stateOf(this.#writers).onConfirmed ??= (name) => {
      if (reads.subscriptionsTo(name).every((member) => this.#throttled.has(member))) reads.refresh(name);
    };
  }
}
