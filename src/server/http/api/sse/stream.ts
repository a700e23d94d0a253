import { Duplex, Readable } from 'node:stream';
import { WIRE_CAPABILITIES } from '../../../../protocol/capabilities.ts';
import {
  decodeBye,
  decodeFail,
  encodeFlush,
  encodeHeartbeat,
  encodeHello,
  encodeRefresh,
  MessageType,
  REPLY_TYPES,
} from '../../../../protocol/codec.generated.ts';
import { errorOf, MillraceError } from '../../../../protocol/errors.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import { MessageWriter } from '../../../../protocol/message-writer.ts';
import { UPDATE_TYPES } from '../../../../protocol/record-copy.ts';
import type { Config } from '../../../config/config.ts';
import type { Connection } from '../../../connection/connection.ts';
import type { JsonText } from '../../../json/json-writer.ts';
import { inSlices, whileTurnLasts, type Work } from '../../../support/slices.ts';
import { HttpError } from '../../replies.ts';
import { followChanges } from './changes.ts';
import type { SseBlock, StreamContext } from './context.ts';
import { SseEvents } from './events.ts';
import { SseRecords } from './records.ts';
import type { SharedJson } from './shared-json.ts';

/** The id that a stream ends with when its reader must not come back. */
export const FINAL_ID = 'closed';

/** How much text is produced between checks for backpressure. One small change can expand to a large value. */
const CHUNK_LENGTH = 16 * 1024;
/** The id of the `Flush` whose answer says that all selectors are allowed. Registrations count from the next. */
const FLUSH_ID = 1;

const UPDATES: ReadonlySet<number> = new Set(UPDATE_TYPES);

/** What a reader has asked for. */
export interface StreamOptions {
  readonly token: string | undefined;
  readonly events: readonly string[];
  readonly records: readonly string[];
  /** The selector of a change feed, and where that begins unless `lastId` says. */
  readonly changes: string | undefined;
  readonly from: string | undefined;
  readonly replay: number | undefined;
  readonly lastId: string | undefined;
}

/**
 * Serves one SSE request by acting as a client of the node, and writing the messages that it gets as server-sent
 * events. `socket` is a hosted connection that is read no faster than `body` is, so the limits on slow readers apply. A
 * `Fail` or `Bye` ends the stream with a `failure` event.
 */
export class EventStream implements StreamContext {
  readonly socket: Duplex;
  readonly body: Readable;
  /** Resolves once the response can start, and rejects if the login or a selector is refused before that. */
  readonly opened: Promise<void>;
  readonly shared: SharedJson;
  connection: Connection | undefined;
  readonly #isFeed: boolean;
  readonly #events: SseEvents;
  readonly #records: SseRecords;
  readonly #registrations = new Map<number, (message: MessageReader) => void>();
  /** The ids of the registrations that are not live. */
  readonly #unready = new Set<number>();
  readonly #outgoing = new MessageWriter();
  #opening: { resolve(): void; reject(error: MillraceError): void } | undefined;
  /** The batch that is being turned into text. While it `hasMessage`, `message` is the next to be handled. */
  #batch: { readonly message: MessageReader; hasMessage: boolean; done(): void } | undefined;
  #text = retryField();
  /** The shared text that was pushed since the work last yielded. */
  #pushedLength = 0;
  #canPush = true;
  #isTranslating = false;
  /** True while a large value is turned into JSON, which the rest of the batch waits for. */
  #isConverting = false;
  #isEnded = false;

  constructor(
    { token, events, records, changes, from, replay, lastId }: StreamOptions,
    config: Config,
    shared: SharedJson,
  ) {
    this.shared = shared;
    this.#isFeed = changes !== undefined;
    this.opened = new Promise((resolve, reject) => (this.#opening = { resolve, reject }));
    this.body = new Readable({ read: () => this.#onRead() }).on('close', () => this.socket.destroy());
    this.socket = new Duplex({
      allowHalfOpen: false,
      read() {},
      write: (batch: Buffer, _encoding, done) => {
        const message = new MessageReader(batch);
        this.#batch = { message, hasMessage: message.next(), done };
        this.#translate();
      },
    }).on('close', () => this.#onSocketClosed());

    encodeHello(this.#outgoing, { token, capabilities: WIRE_CAPABILITIES }).end();
    this.#events = new SseEvents(this, events, replay, lastId);
    this.#records = new SseRecords(this, records, config);
    // A feed's own `Ok` starts the response, so that a lost position gets a status which stops an EventSource.
    if (changes === undefined) encodeFlush(this.#outgoing, FLUSH_ID).end();
    else followChanges(this, changes, lastId || from);
    this.socket.push(this.#outgoing.take());
  }

  register(
    encode: (to: MessageWriter, id: number) => MessageWriter,
    onReply: (message: MessageReader) => void,
  ): number {
    const id = FLUSH_ID + 1 + this.#registrations.size;
    this.#registrations.set(id, onReply);
    this.#unready.add(id);
    encode(this.#outgoing, id).end();
    return id;
  }

  notify(encode: (to: MessageWriter) => MessageWriter): void {
    encode(this.#outgoing).end();
  }

  refresh(name: string): void {
    encodeRefresh(this.#outgoing, name).end();
  }

  send(block: SseBlock): void {
    this.#text += textOf(block);
  }

  sendValue(block: SseBlock, bytes: number, convert: Work<JsonText | undefined>): void {
    this.#convert(bytes, convert, (json) => this.#sendConverted(block, json));
  }

  sendText(bytes: number, convert: Work<JsonText>, id?: string): void {
    this.#convert(bytes, convert, (text) => {
      if (this.#isEnded) return;
      if (id) this.#text += `id: ${id}\n`;
      this.#add(text);
    });
  }

  #convert<T>(bytes: number, convert: Work<T>, send: (result: T) => void): void {
    const converted = inSlices(bytes, convert);
    if (!(converted instanceof Promise)) return send(converted);
    this.#isConverting = true;
    converted.then(
      (result) => {
        this.#isConverting = false;
        send(result);
        this.#translate();
      },
      (error: unknown) => this.socket.destroy(error as Error),
    );
  }

  #sendConverted(block: SseBlock, json: JsonText | undefined): void {
    if (json === undefined || this.#isEnded) return;
    this.#text += textOf(block).slice(0, -'\n\n'.length);
    this.#add(json);
    this.#text += '}\n\n';
    if (typeof json !== 'string') this.#flush();
  }

  #add(text: JsonText): void {
    if (typeof text === 'string') {
      this.#text += text;
    } else {
      // The bytes are shared with other streams, and are written without a copy.
      this.#flush();
      this.#push(text);
      this.#pushedLength += text.length;
    }
  }

  #onRead(): void {
    const wasFull = !this.#canPush;
    this.#canPush = true;
    // Deferred, because `read` may itself be called from inside a push.
    if (wasFull) queueMicrotask(() => this.#translate());
  }

  /** Many streams may get a batch in the same turn of the loop, so they take no more of it than is left. */
  #translate(): void {
    if (this.#isTranslating || !this.#batch) return;
    this.#isTranslating = true;
    void whileTurnLasts(this.#batch.message.bytes.length, this.#translateBatch());
  }

  *#translateBatch(): Work<void> {
    try {
      while (this.#batch && this.#canPush && !this.#isConverting && !this.#isEnded) {
        const batch = this.#batch;
        if (this.#records.isDue(batch.hasMessage && UPDATES.has(batch.message.type))) {
          this.#records.sendNext();
        } else if (batch.hasMessage) {
          this.#onMessage(batch.message);
          batch.hasMessage = batch.message.next();
        } else {
          this.#flush();
          this.#batch = undefined;
          this.#isTranslating = false;
          return batch.done();
        }
        if (this.#text.length + this.#pushedLength < CHUNK_LENGTH) continue;
        this.#pushedLength = 0;
        this.#flush();
        yield;
      }
    } catch (error) {
      if (error instanceof MillraceError && error.code === 'LIMIT_EXCEEDED') this.#end(error, true);
      else this.socket.destroy(error as Error);
    }
    this.#isTranslating = false;
  }

  #flush(): void {
    if (this.#isEnded) return;
    if (this.#outgoing.length > 0) this.socket.push(this.#outgoing.take());
    const text = this.#text;
    this.#text = '';
    if (text) this.#push(text);
  }

  #push(text: JsonText): void {
    if (!this.body.push(text)) this.#canPush = false;
    // The answer to `Flush` cannot be read until the reader consumes some text, so the response has to start without
    // it.
    if (!this.#canPush) this.#open();
  }

  #onMessage(message: MessageReader): void {
    switch (message.type) {
      case MessageType.Event:
      case MessageType.StampedEvent:
      case MessageType.Reached:
        return this.#events.onMessage(message);
      case MessageType.Snapshot:
      case MessageType.Current:
      case MessageType.Replaced:
      case MessageType.Patched:
        return this.#records.onMessage(message);
      case MessageType.Heartbeat:
        this.#text += ':\n\n';
        return void encodeHeartbeat(this.#outgoing).end();
      case MessageType.Fail:
        return this.#end(errorOf(decodeFail(message)), false);
      case MessageType.Bye: {
        const { code, message: detail, reconnect } = decodeBye(message).bye;
        // Before the response has begun, the only limit that closes a connection is one on the number of connections.
        const error = code === 'LIMIT_EXCEEDED' ? new HttpError(429, code, detail) : new MillraceError(code, detail);
        return this.#end(error, !reconnect);
      }
      default:
        if (REPLY_TYPES.includes(message.type)) this.#onAnswer(message.uint(), message);
    }
  }

  #onAnswer(id: number, message: MessageReader): void {
    if (id === FLUSH_ID) return this.#open();
    this.#registrations.get(id)?.(message);
    if (message.type === MessageType.Ok && this.#unready.delete(id) && this.#unready.size === 0) {
      this.send({ event: 'ready', data: '{}' });
      if (this.#isFeed) this.#open();
    } else if (message.type === MessageType.Stale) {
      if (this.#unready.size === 0) this.send({ event: 'stale', data: '{}' });
      this.#unready.add(id);
    }
  }

  #open(): void {
    this.#opening?.resolve();
    this.#opening = undefined;
  }

  #end(error: MillraceError, isFinal: boolean): void {
    this.#isEnded = true;
    this.#opening?.reject(error);
    this.body.push(this.#text + failureText(error, isFinal));
    this.body.push(null);
    this.socket.destroy();
  }

  /** Handles a close without `Bye`: the reader has gone, or was too slow to be sent one. */
  #onSocketClosed(): void {
    if (this.#isEnded) return;
    this.#isEnded = true;
    this.#opening?.reject(new MillraceError('UNAVAILABLE', 'The stream was cut off before it began'));
    this.body.destroy();
  }
}

/** A random reconnect delay, so that the readers of a failed node do not all come back together. */
export function retryField(): string {
  return `retry: ${500 + Math.floor(Math.random() * 1500)}\n\n`;
}

export function failureText({ code, message, topic }: MillraceError, isFinal: boolean): string {
  return textOf({
    event: 'failure',
    id: isFinal ? FINAL_ID : undefined,
    data: JSON.stringify({ code, message, topic }),
  });
}

function textOf({ event, id, data }: SseBlock): string {
  return `${event ? `event: ${event}\n` : ''}${id ? `id: ${id}\n` : ''}${data ? `data: ${data}\n` : ''}\n`;
}
