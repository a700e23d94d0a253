// What is stored of an event besides its name and time: the fields of `EventBody`, in order, as MessagePack with nil for
// those that are missing. This is a stored format.

import type { EventStamp, Position } from '../../../protocol/events.ts';
import { MessageReader } from '../../../protocol/message-reader.ts';
import { encodeValue } from '../../../protocol/values.ts';

export interface EventBody {
  /** The user's id, on topics with `sender: true`. */
  readonly sender: string | undefined;
  /** The id of the client that emitted it with `echo: false`. */
  readonly except: string | undefined;
  /** Still encoded. */
  readonly data: Uint8Array;
}

const NIL = Uint8Array.of(0xc0);

export function encodeBody({ sender, except, data }: EventBody): Uint8Array {
  return Buffer.concat([encodeText(sender), encodeText(except), data]);
}

export function decodeBody(body: Uint8Array): EventBody {
  const fields = MessageReader.ofFields(body);
  return { sender: readText(fields), except: readText(fields), data: body.subarray(fields.position) };
}

function encodeText(text: string | undefined): Uint8Array {
  return text === undefined ? NIL : encodeValue(text);
}

function readText(fields: MessageReader): string | undefined {
  if (fields.hasString) return fields.string();
  fields.skip();
  return undefined;
}

export function stampOf(sender: string | undefined, time: number, at: Position): EventStamp {
  return sender === undefined ? { time, at } : { sender, time, at };
}
