// Turns messages into text once for all the connections that get them. A message is recognised by its bytes, so the
// features and the core need know nothing of this.

import { REPLY_TYPES } from '../../protocol/codec.generated.ts';
import { MessageReader, type Span } from '../../protocol/message-reader.ts';
import type { Limits } from '../config/limits.ts';
import { SLICE_BYTES, type Work } from '../support/slices.ts';
import { JsonWriter, type JsonText } from './json-writer.ts';
import { TranslationCache } from './translation-cache.ts';

/** The subscribers of a topic are written one after another, so a run need not be kept for long. */
const RUNS_BYTES = 4 * 1024 * 1024;
const MESSAGES_BYTES = 8 * 1024 * 1024;
/** A byte of a string can take six bytes of JSON, and the cache keeps the message beside its text. */
const ROOM_PER_BYTE = 8;

/** A reply is for one connection, so its text is kept only if it is long. Others may read the same large record. */
const REPLIES: ReadonlySet<number> = new Set(REPLY_TYPES);

/** Writes one message, of any size, as text. */
export type MessageFormat = (message: MessageReader, text: JsonWriter) => Work<void>;

/**
 * The text of the latest messages in one format. Connections with the same subscriptions mostly get the same run of
 * messages, which costs each of them one look-up. Any other connection looks up each message.
 */
export class SharedText {
  readonly #format: MessageFormat;
  readonly #messages: TranslationCache<JsonText>;
  readonly #runs = new TranslationCache<Buffer>(RUNS_BYTES, lengthOf);
  /** The core gives equal batches the same buffer, in which case not even their bytes need be compared. */
  #latest: { readonly run: Span; readonly text: Buffer } | undefined;

  constructor(format: MessageFormat, { valueBytes }: Limits) {
    this.#format = format;
    this.#messages = new TranslationCache<JsonText>(Math.max(MESSAGES_BYTES, ROOM_PER_BYTE * valueBytes), lengthOf);
  }

  /** The text of the one message in the span. */
  *ofMessage({ bytes, start, end }: Span): Work<JsonText> {
    const known = this.#messages.get(bytes, start, end);
    return known ?? (yield* this.#translate(new MessageReader(bytes).moveTo(start)));
  }

  /** The text of a result of `takeRun`. Other connections may get the same buffer, so it must not be changed. */
  *ofRun(run: Span): Work<Buffer> {
    const latest = this.#latest;
    if (latest?.run.bytes === run.bytes && latest.run.start === run.start && latest.run.end === run.end)
      return latest.text;
    const text = yield* this.#findRun(run);
    this.#latest = { run, text };
    return text;
  }

  *#findRun(run: Span): Work<Buffer> {
    const { bytes, start, end } = run;
    if (end - start > SLICE_BYTES) return bufferOf(yield* this.ofMessage(run));
    const message = new MessageReader(bytes).moveTo(start);
    const isShared = !REPLIES.has(message.type);
    const known = isShared && this.#runs.get(bytes, start, end);
    if (known) return known;

    const writer = new JsonWriter();
    do {
      writer.add(this.#messages.get(bytes, message.start, message.end) ?? (yield* this.#translate(message)));
    } while (message.end < end && message.next());
    const text = writer.take();
    return isShared ? this.#runs.set(unpooledBufferOf(text), bytes, start, end) : bufferOf(text);
  }

  *#translate(message: MessageReader): Work<JsonText> {
    const writer = new JsonWriter();
    yield* this.#format(message, writer);
    const text = writer.take();
    const { bytes, start, end, type } = message;
    return REPLIES.has(type) && end - start <= SLICE_BYTES ? text : this.#messages.set(text, bytes, start, end);
  }
}

/**
 * The message that `message` is at, and those after it that `includes` accepts, up to `SLICE_BYTES` in all. The reader is
 * left at the last of them.
 */
export function takeRun(message: MessageReader, includes: (type: number) => boolean): Span {
  const { bytes, start } = message;
  let last = start;
  while (message.next() && includes(message.type) && message.end - start <= SLICE_BYTES) last = message.start;
  return { bytes, start, end: message.moveTo(last).end };
}

/** Gives each owner one result of `create`. Only its users keep that alive, so its memory is freed after the last. */
export function sharedByOwner<T extends object>(create: (limits: Limits) => T): (owner: object, limits: Limits) => T {
  const byOwner = new WeakMap<object, WeakRef<T>>();
  return (owner, limits) => {
    let shared = byOwner.get(owner)?.deref();
    if (!shared) byOwner.set(owner, new WeakRef((shared = create(limits))));
    return shared;
  };
}

function bufferOf(text: JsonText): Buffer {
  return typeof text === 'string' ? Buffer.from(text) : text;
}

/** A small buffer from Node's pool would keep 8 KiB alive, which the cache does not count. */
function unpooledBufferOf(text: JsonText): Buffer {
  if (typeof text !== 'string') return text;
  const buffer = Buffer.allocUnsafeSlow(Buffer.byteLength(text));
  buffer.write(text);
  return buffer;
}

function lengthOf(text: JsonText): number {
  return text.length;
}
