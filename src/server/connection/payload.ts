import type { MessageReader } from '../../protocol/message-reader.ts';
import { valueTooLarge } from '../../protocol/values.ts';
import type { Limits } from '../config/limits.ts';

/** The next field, an application's value that the node only passes on. It is valid for as long as the message is. */
export function payloadOf(message: MessageReader, { valueBytes }: Limits, topic: string): Uint8Array {
  const payload = message.encoded();
  if (payload.length > valueBytes) throw valueTooLarge(valueBytes, topic);
  return payload;
}
