import {
  decodeBarrierResult,
  decodeReadResult,
  decodeScannedName,
  decodeScannedRecord,
  decodeScanResult,
  encodeEdgeBarrier,
  encodeEdgeRead,
  encodeEdgeScan,
} from '../../../../protocol/codec.generated.ts';
import type { MessageReader } from '../../../../protocol/message-reader.ts';
import type { OriginRequests } from '../../../adapters/upstream/requests.ts';
import type { BarrierCallback, Scan, ScanCallback, ScanPage, StateCallback } from '../adapter.ts';

/** Reads records from the origin itself. The values in its results are in memory of their own. */
export class OriginReads {
  readonly #requests: OriginRequests;
  /** The numbers by which the origin lets the reads of different connections take turns. */
  readonly #readers = new WeakMap<object, number>();
  #readerCount = 0;

  constructor(requests: OriginRequests) {
    this.#requests = requests;
  }

  /** The result need not wait for the edge's earlier writes. */
  read(name: string, done: StateCallback, connection: object = this): void {
    if (!this.#readers.has(connection)) this.#readers.set(connection, this.#readerCount++);
    const reader = this.#readers.get(connection);
    this.#requests.send({
      whenOffline: 'repeat',
      name,
      encode: (to, id) => encodeEdgeRead(to, id, name, true, reader),
      onAnswer: (result) => done({ ...decodeReadResult(result), value: copyOfValue(result) }),
      onFail: (error) => done(error),
    });
  }

  scan({ selector, withValues, names, bytes, after }: Scan, done: ScanCallback): void {
    this.#requests.send({
      whenOffline: 'repeat',
      encode: (to, id) => encodeEdgeScan(to, id, selector, withValues, names, Math.floor(bytes), after),
      onAnswer: (result) => done(pageIn(result, withValues)),
      onFail: (error) => done(error),
    });
  }

  /** Calls `done` once the changes that were stored before this call have arrived. */
  barrier(done: BarrierCallback): void {
    this.#requests.send({
      whenOffline: 'repeat',
      encode: encodeEdgeBarrier,
      onAnswer: (result) => done(undefined, decodeBarrierResult(result).isExpiryBehind ?? false),
      onFail: (error) => done(error, false),
    });
  }
}

/** The value that a message ends with, if the record exists. The reader does not move. */
export function copyOfValue(message: MessageReader): Uint8Array | undefined {
  return message.hasMore ? message.bytes.slice(message.position, message.end) : undefined;
}

function pageIn(result: MessageReader, withValues: boolean): ScanPage {
  const { cursor } = decodeScanResult(result);
  const records = [];
  while (result.hasMore) {
    const record = withValues ? decodeScannedRecord(result) : { value: undefined, ...decodeScannedName(result) };
    records.push({ ...record, value: record.value?.slice() });
  }
  return { records, cursor };
}
