// The protocol's messages as text: a JSON array of the name and the fields, such as `["Subscribe",1,"fx/*"]`.

import { MessageType } from '../../protocol/codec.generated.ts';
import { MillraceError, quote } from '../../protocol/errors.ts';
import { MessageReader } from '../../protocol/message-reader.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import { ENVELOPE_BYTES, NO_REPLY } from '../../protocol/session.ts';
import { valueTooLarge } from '../../protocol/values.ts';
import type { Limits } from '../config/limits.ts';
import { atOnce, SLICE_BYTES, type Work } from '../support/slices.ts';
import { JsonReader } from './json-reader.ts';
import { fromJson, toJson } from './json-values.ts';
import type { JsonWriter } from './json-writer.ts';

const TYPES = new Map<string, number>(Object.entries(MessageType));
const NAMES = new Map([...TYPES].map(([name, type]) => [type, name]));
const NO_TYPE = 0;
const BYTE_ORDER_MARK = Buffer.from('\uFEFF');

/** Why a text is not a valid message, with its type and id as far as they are known. */
export interface UnreadableMessage {
  readonly error: MillraceError;
  readonly type: number;
  readonly id: number;
}

const sharedWriter = new MessageWriter();

/** Translates a client's text to a binary message, with the same validation as the core gives binary input. */
export function readMessage(payload: Buffer, isText: boolean, limits: Limits): MessageReader | UnreadableMessage {
  return atOnce(readLongMessage(payload, isText, limits, sharedWriter.clear()));
}

/** The same, as work that can be interrupted. */
export function* readLongMessage(
  payload: Buffer,
  isText: boolean,
  limits: Limits,
  writer = new MessageWriter(),
): Work<MessageReader | UnreadableMessage> {
  // As with binary messages, the features know which field is a value and apply the exact limit to it.
  const maxBytes = limits.valueBytes + ENVELOPE_BYTES;
  let name: string | undefined;
  let type = NO_TYPE;
  let first: unknown;
  let count = 0;
  const onItem = (item: unknown): void => {
    if (name === undefined) {
      if (typeof item !== 'string') throw notMessage();
      name = item;
      return;
    }
    // The name is looked up only after the first field, so that an unknown one is refused under the message's id.
    if (count++ === 0) {
      first = item;
      writer.begin((type = typeOf(name)));
    }
    // Ids and stamps have to be integers, and the encoder of values makes floats of large ones.
    if (isUint(item)) writer.uint(item);
    else writer.encoded(fromJson(item, limits, maxBytes));
    if (writer.messageBytes > maxBytes) throw valueTooLarge(limits.valueBytes);
  };
  try {
    if (!isText) throw invalid('The subprotocol millrace.json takes text WebSocket messages only');
    const hasMark = BYTE_ORDER_MARK.every((byte, at) => payload[at] === byte);
    const text = hasMark ? payload.subarray(BYTE_ORDER_MARK.length) : payload;
    yield* new JsonReader(text, limits, notJson, maxBytes).list('values', onItem);
    if (name === undefined) throw notMessage();
    if (count === 0) writer.begin(typeOf(name));
    return new MessageReader(writer.end().take()).moveTo(0, count);
  } catch (cause) {
    if (!(cause instanceof MillraceError)) throw cause;
    const topic = typeof first === 'string' ? Buffer.from(first.slice(0, 1024)).toString() : undefined;
    return {
      error: new MillraceError(cause.code, cause.message, { topic }),
      type,
      id: isUint(first) ? first : NO_REPLY,
    };
  }
}

/** Writes a message as one line. */
export function* writeLine(message: MessageReader, text: JsonWriter): Work<void> {
  if (message.end - message.start <= SLICE_BYTES) return text.add(`${textOf(message)}\n`);
  text.add(`["${NAMES.get(message.type)}"`);
  while (message.hasMore) {
    text.add(',');
    yield* text.value(message.encoded());
  }
  text.add(']\n');
}

export function textOf(message: MessageReader): string {
  let text = `["${NAMES.get(message.type)}"`;
  while (message.hasMore) text += `,${toJson(message.value())}`;
  return `${text}]`;
}

function notJson(problem: string): MillraceError {
  // The parser quotes a piece of the text, and may cut it inside a character.
  return invalid(`The message is not JSON: ${Buffer.from(problem).toString()}`);
}

function notMessage(): MillraceError {
  return invalid('A message is an array of its name and its fields, such as ["Subscribe",1,"fx/*"]');
}

function typeOf(name: string): number {
  const type = TYPES.get(name);
  if (type === undefined)
    throw new MillraceError('UNKNOWN_MESSAGE', `This node knows no message called ${quote(name)}`);
  return type;
}

function isUint(field: unknown): field is number {
  return Number.isSafeInteger(field) && ((field as number) > 0 || Object.is(field, 0));
}

function invalid(message: string): MillraceError {
  return new MillraceError('INVALID_MESSAGE', message);
}
