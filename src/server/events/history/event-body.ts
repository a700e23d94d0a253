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
  /** The topic's at the time, which an export passes on. */
  readonly ttl: number | undefined;
  /** Still encoded. */
  readonly data: Uint8Array;
}

const NIL = Uint8Array.of(0xc0);

export function encodeBody({ sender, except, ttl, data }: EventBody): Uint8Array {
  return Buffer.concat([encodeField(sender), encodeField(except), encodeField(ttl), data]);
}

export function decodeBody(body: Uint8Array): EventBody {
  const fields = MessageReader.ofFields(body);
  const sender = readField<string>(fields);
  const except = readField<string>(fields);
  const ttl = readField<number>(fields);
  return { sender, except, ttl, data: body.subarray(fields.position) };
}

export function stampOf(sender: string | undefined, time: number, at: Position): EventStamp {
  return sender === undefined ? { time, at } : { sender, time, at };
}

function encodeField(field: string | number | undefined): Uint8Array {
  return field === undefined ? NIL : encodeValue(field);
}

// oxlint-disable-next-line typescript/no-unnecessary-type-parameters
function readField<T>(fields: MessageReader): T | undefined {
  if (fields.bytes[fields.position] !== NIL[0]) return (fields.hasString ? fields.string() : fields.value()) as T;
  fields.skip();
  return undefined;
}
