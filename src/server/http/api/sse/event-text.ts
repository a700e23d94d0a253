import { decodeEvent, decodeReplayed, decodeStampedEvent, MessageType } from '../../../../protocol/codec.generated.ts';
import type { EventMetadata } from '../../../../protocol/events.ts';
import type { MessageReader } from '../../../../protocol/message-reader.ts';
import type { JsonWriter } from '../../../json/json-writer.ts';
import type { Work } from '../../../support/slices.ts';

/** Reads an `Event`, a `StampedEvent` or a `Replayed` up to its data. */
export function decodeEventHead(message: MessageReader): { name: string; metadata?: EventMetadata } {
  if (message.type === MessageType.Event) return decodeEvent(message);
  return message.type === MessageType.StampedEvent ? decodeStampedEvent(message) : decodeReplayed(message);
}

/** Writes an event's block, less its `id`, which differs from stream to stream. */
export function* writeEvent(message: MessageReader, text: JsonWriter): Work<void> {
  const { name, metadata } = decodeEventHead(message);
  const head = JSON.stringify({ name, sender: metadata?.sender, time: metadata?.time, replayed: metadata?.replayed });
  text.add(`data: ${head.slice(0, -1)},"data":`);
  yield* text.value(message.encoded());
  text.add('}\n\n');
}
