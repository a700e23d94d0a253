import { decodeChanges, encodeFollow, encodePull, MessageType } from '../../../../protocol/codec.generated.ts';
import type { MessageReader } from '../../../../protocol/message-reader.ts';
import { JsonWriter, type JsonText } from '../../../json/json-writer.ts';
import type { Work } from '../../../support/slices.ts';
import { nextChange, writeChange } from '../changes.ts';
import type { StreamContext } from './context.ts';

/**
 * Makes a stream a change feed. Each change has its position as its id. The next page is asked for when one is turned into
 * text, which stops while the reader does not read.
 */
export function followChanges(context: StreamContext, selector: string, from: string | undefined): void {
  let wasCaughtUp = false;
  const id = context.register(
    (to, feedId) => encodeFollow(to, feedId, selector, { from }),
    (message) => {
      if (message.type === MessageType.Ok) {
        context.send({ id: message.string() });
      } else if (message.type === MessageType.Changes) {
        const { position, isCaughtUp } = decodeChanges(message);
        const current = isCaughtUp && !wasCaughtUp ? 'event: current\ndata: {}\n' : '';
        wasCaughtUp ||= isCaughtUp;
        context.sendText(message.end - message.position, textOf(message.copy(), `id: ${position}\n${current}\n`));
      }
      context.notify((to) => encodePull(to, id));
    },
  );
}

function* textOf(changes: MessageReader, end: string): Work<JsonText> {
  const text = new JsonWriter();
  while (changes.hasMore) {
    const change = nextChange(changes);
    text.add(`event: change\nid: ${change.position}\ndata: `);
    yield* writeChange(text, change);
    text.add('\n\n');
  }
  text.add(end);
  return text.take();
}
