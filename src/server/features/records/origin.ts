import {
  decodeEdgeRead,
  decodeEdgeScan,
  decodeEdgeTransact,
  decodeEdgeWrite,
  EdgeRequestType,
  encodeBarrierResult,
  encodeOk,
  encodeReadResult,
  encodeScannedName,
  encodeScannedRecord,
  encodeScanResult,
  encodeWriteResult,
} from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { Audiences } from '../../connection/audiences.ts';
import { compose, type Connection } from '../../connection/connection.ts';
import type { AttachedEdge, AttachedEdges, RemoteClient } from '../../origin/edges.ts';
import type { OriginParts } from '../../origin/origin-parts.ts';
import type { Wait } from '../../support/wait.ts';
import type { RecordAdapter, RecordChanges, RecordSink, RecordSnapshot, ScanPage } from './adapter.ts';
import type { RecordMessageHandler } from './handler.ts';
import { ConnectionWriter, decodeWrite, WRITE_TYPES, type ReceivedWrite } from './writer.ts';

/**
 * Records on an origin. It sits between the adapter and the node's own handler, and passes each change to the edges
 * too. An edge gets answers, changes and results in the one order that the adapter gives them.
 */
export class OriginRecords implements RecordSink {
  /** Gets every change too, while a backup runs. */
  backups: Pick<RecordSink, 'deliver'> | undefined;
  readonly #edges: AttachedEdges;
  readonly #audiences: Audiences;
  readonly #adapter: RecordAdapter;
  readonly #handler: RecordMessageHandler;
  readonly #writers = new WeakMap<RemoteClient, RemoteWriter>();

  constructor({ edges, subscriptions }: OriginParts, adapter: RecordAdapter, handler: RecordMessageHandler) {
    this.#edges = edges;
    this.#audiences = subscriptions.record;
    this.#adapter = adapter;
    this.#handler = handler;
    // As for a client, the reader sends a slow edge a snapshot of each record whose changes it has skipped.
    subscriptions.record.observers.push({
      onJoin(member) {
        const reads = member.connection.stateOf(handler.readsByConnection);
        reads.isOfEdge = true;
        reads.onJoin(member);
      },
      onLeave: (member) => member.connection.stateOf(handler.readsByConnection).onLeave(member),
    });

    edges.onRequest(EdgeRequestType.Read, ({ connection }, id, message) => this.#onRead(connection, id, message));
    edges.onRequest(EdgeRequestType.Scan, ({ connection }, id, message) => this.#onScan(connection, id, message));
    edges.onRequest(EdgeRequestType.Write, (edge, id, message) => this.#onWrite(edge, id, message));
    edges.onRequest(EdgeRequestType.Transact, (edge, id, message) => {
      handler.transact(this.#writerIn(edge, decodeEdgeTransact(message).slot), message, id);
    });
    edges.onRequest(EdgeRequestType.Barrier, ({ connection }, id) =>
      adapter.barrier((error, isExpiryBehind) => {
        if (error) connection.fail(id, error);
        else connection.send(encodeBarrierResult(encodeOk(compose(), id), isExpiryBehind || undefined));
      }),
    );
  }

  deliver(name: string, changes: RecordChanges): void {
    this.backups?.deliver(name, changes);
    this.#handler.deliver(name, changes);
    if (this.#edges.all.size === 0) return;
    const route = this.#audiences.route(name);
    if (route.length > 0) this.#edges.coalescer.flush();
    this.#handler.publish(route, name, changes);
  }

  deliverTogether(deliver: () => Wait): void {
    this.#handler.deliverTogether(deliver);
  }

  #writerIn(edge: AttachedEdge, slot: number): RemoteWriter {
    const client = edge.clientIn(slot);
    let writer = this.#writers.get(client);
    if (!writer) this.#writers.set(client, (writer = new RemoteWriter(edge.connection, client)));
    return writer;
  }

  /** The write keeps its client's identity and id, so it is applied once whichever way it comes. */
  #onWrite(edge: AttachedEdge, id: number, message: MessageReader): void {
    const { slot, type } = decodeEdgeWrite(message);
    if (!WRITE_TYPES.includes(type)) throw new MillraceError('INVALID_MESSAGE', 'That is not a write');
    this.#adapter.write(decodeWrite(this.#writerIn(edge, slot), type, message, edge.connection.limits, id));
  }

  /** It needs no backpressure, because the edge limits each client's unanswered reads. */
  #onRead(connection: Connection, id: number, message: MessageReader): void {
    const { name, skipsWrites, reader } = decodeEdgeRead(message, connection.limits);
    connection.stateOf(this.#handler.readsByConnection).addInTurn(reader, {
      isWanted: true,
      fetch: (done) => this.#adapter.read(name, done, skipsWrites ? undefined : connection),
      send: ({ version, stamp, value }: RecordSnapshot) =>
        connection.send(encodeReadResult(encodeOk(compose(), id), version, stamp, value)),
      fail: (error) => connection.fail(id, error),
    });
  }

  #onScan(connection: Connection, id: number, message: MessageReader): Wait {
    const scan = decodeEdgeScan(message, connection.limits);
    const { pacer } = connection.stateOf(this.#handler.readsByConnection);
    scan.bytes = Math.min(scan.bytes, pacer.creditBytes);
    pacer.add({
      isWanted: true,
      fetch: (done) => this.#adapter.scan({ ...scan, connection }, done),
      send({ records, cursor }: ScanPage) {
        const answer = encodeScanResult(encodeOk(compose(), id), cursor);
        for (const { name, version, stamp, value } of records) {
          if (scan.withValues) encodeScannedRecord(answer, name, version, stamp, value!);
          else encodeScannedName(answer, name, version, stamp);
        }
        return connection.send(answer);
      },
      fail: (error) => connection.fail(id, error),
    });
    return pacer.backpressure();
  }
}

/** Answers the writes of one client of an edge. It needs no backlog, because the edge limits its unanswered writes. */
class RemoteWriter extends ConnectionWriter {
  readonly isRemote = true;
  /**
   * The requests that the next `Ok` confirms too. They go in one message, so that a disconnection cannot separate them.
   */
  readonly #covered: number[] = [];

  constructor(connection: Connection, client: RemoteClient) {
    // The id is stored with each record that the client writes, so it must have a fixed length.
    if (!/^[\w-]{16}$/.test(client.writerId ?? '')) {
      throw new MillraceError('INVALID_MESSAGE', 'The client was not introduced as a writer');
    }
    super(connection, client, client.writerId!, client.seed);
  }

  onApplied({ replyId }: ReceivedWrite, version: number, isCovered: boolean): void {
    if (isCovered) return void this.#covered.push(replyId);
    const answer = encodeWriteResult(encodeOk(compose(), replyId), version);
    for (const earlier of this.#covered.splice(0)) answer.uint(earlier);
    this.connection.send(answer);
  }
}
