// How the local and the Redis history batch and encode their events.

import type { Position, StoredEventMetadata } from '../../../protocol/events.ts';
import { MessageReader } from '../../../protocol/message-reader.ts';
import { encodeValue } from '../../../protocol/values.ts';
import { NIL } from '../../adapters/watched-map.ts';
import type { TopicSettings } from '../../config/topics.ts';
import { countValues } from '../../support/encoded.ts';
import type { CommitEvent, NewEvent, StoredEvent } from './adapter.ts';

/** A batch reaches subscribers all at once, so it must be much smaller than `limits.unsentBytes`. */
const BATCH_BYTES = 256 * 1024;
const BATCH_EVENTS = 1024;

/** Takes from the front of `queue` the events that are to be stored together. */
export function takeBatch(queue: NewEvent[]): NewEvent[] {
  const maxCount = Math.min(queue.length, BATCH_EVENTS);
  let count = 0;
  for (let bytes = 0; count < maxCount && bytes < BATCH_BYTES; count++) {
    bytes += queue[count]!.name.length + queue[count]!.body.length;
  }
  return queue.splice(0, count);
}

// An event as a table or Redis keeps it: its number f64, its time f64 (little-endian) and its body. This is a stored
// format.

const HEAD_BYTES = 16;

export function encodeStoredEvent({ number, time, body }: StoredEvent): Buffer {
  const bytes = Buffer.allocUnsafe(HEAD_BYTES + body.length);
  bytes.writeDoubleLE(number, 0);
  bytes.writeDoubleLE(time, 8);
  bytes.set(body, HEAD_BYTES);
  return bytes;
}

/** The body is a view of `bytes`. */
export function decodeStoredEvent(name: string, bytes: Buffer): StoredEvent {
  return { name, number: bytes.readDoubleLE(0), time: bytes.readDoubleLE(8), body: bytes.subarray(HEAD_BYTES) };
}

// What is stored of an event besides its name and time: the fields of `EventBody`, in order, as MessagePack with nil
// for those that are missing. This is a stored format.

export interface EventBody {
  /** The user's id, on topics with `sender: true`. */
  readonly sender: string | undefined;
  /** The id of the client that emitted it with `echo: false`. */
  readonly except: string | undefined;
  /** The topic's `ttl` when the event was emitted, which an export passes on. */
  readonly ttl: number | undefined;
  /** The event's data, as MessagePack. */
  readonly data: Uint8Array;
}

export function encodeBody({ sender, except, ttl, data }: EventBody): Uint8Array {
  return Buffer.concat([encodeField(sender), encodeField(except), encodeField(ttl), data]);
}

/** An event on a topic with history, as a store takes it. `except` is as in `EventBody`. */
export function eventToStore(
  name: string,
  settings: TopicSettings,
  userId: string,
  data: Uint8Array,
  except?: string,
): CommitEvent {
  const retention = settings.history!;
  const body = encodeBody({ sender: settings.sender ? userId : undefined, except, ttl: retention.ttl, data });
  return { name, body, persist: settings.persist, retention };
}

/** Throws if the body is damaged. A store calls it as it reads a page, so that only that read fails. */
export function checkBody({ body }: StoredEvent): void {
  if (countValues(body) === 0) throw new Error('a stored event is damaged');
}

export function decodeBody(body: Uint8Array): EventBody {
  const fields = MessageReader.ofFields(body);
  const sender = readField<string>(fields);
  const except = readField<string>(fields);
  const ttl = readField<number>(fields);
  return { sender, except, ttl, data: body.subarray(fields.position) };
}

export function metadataOf(sender: string | undefined, time: number, at: Position): StoredEventMetadata {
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
