import type { MessageReader } from '../../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../../protocol/message-writer.ts';
import type { Connection } from '../../../connection/connection.ts';
import type { JsonText } from '../../../json/json-writer.ts';
import type { Work } from '../../../support/slices.ts';
import type { SharedJson } from './shared-json.ts';

/** One block of `text/event-stream`. No field may hold a line break. Without `data` it only moves the reader's id. */
export interface SseBlock {
  readonly event?: string;
  readonly id?: string | undefined;
  readonly data?: string;
}

/** What `SseEvents` and `SseRecords` need from their stream: requests to the node, and output to the reader. */
export interface StreamContext {
  readonly shared: SharedJson;
  /** The node's end of the stream, whose budget the stream shares. It is set before any message arrives. */
  readonly connection: Pick<Connection, 'heldBytes'> | undefined;
  /** Sends a registration. `onReply` gets the messages under its id, other than `Fail`. Returns the id. */
  register(encode: (to: MessageWriter, id: number) => MessageWriter, onReply: (message: MessageReader) => void): number;
  /** Sends the node a message that has no answer. */
  notify(encode: (to: MessageWriter) => MessageWriter): void;
  /** Asks the node for a record's `Snapshot`. */
  refresh(name: string): void;
  send(block: SseBlock): void;
  /**
   * Sends a block whose `data` lacks its last value and the closing brace. `convert` makes that value from an input of
   * `bytes`, or returns `undefined` to drop the block. The stream waits for it, so the caller must send nothing more.
   */
  sendValue(block: SseBlock, bytes: number, convert: Work<JsonText | undefined>): void;
  /** Like `sendValue`, where `convert` makes whole blocks. The first of them gets `id`. */
  sendText(bytes: number, convert: Work<JsonText>, id?: string): void;
}
