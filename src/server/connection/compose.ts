import { MessageWriter } from '../../protocol/message-writer.ts';

const writer = new MessageWriter();

/** Begins a message in the one writer that the server shares. Send it before composing another. */
export function compose(type: number): MessageWriter {
  return writer.clear().begin(type);
}
