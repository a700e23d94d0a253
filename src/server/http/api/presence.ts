import { decodeMember, encodeListRoom } from '../../../protocol/codec.generated.ts';
import { checkRoom } from '../../../protocol/names.ts';
import { JsonWriter, type JsonText } from '../../json/json-writer.ts';
import type { Work } from '../../support/slices.ts';
import { jsonReply } from '../replies.ts';
import { loggedIn } from './caller.ts';
import { unescapePath } from './input.ts';

export const listRoom = loggedIn(async (caller, rest) => {
  const room = unescapePath(rest);
  checkRoom(room, caller.limits);
  // A user may appear in two pages of the list, and the later entry wins.
  const members = new Map<string, Uint8Array>();
  let bytes = 0;
  caller.cancelOnDisconnect();
  await caller.session.request({
    encode: (to, id) => encodeListRoom(to, id, room),
    isRead: true,
    onPage(page) {
      bytes += page.end - page.start;
      while (page.hasMore) {
        const { userId, meta } = decodeMember(page);
        members.set(userId, meta);
      }
    },
  });
  return jsonReply(200, await caller.inSlices(bytes, listOf(members)));
});

function* listOf(members: ReadonlyMap<string, Uint8Array>): Work<JsonText> {
  const text = new JsonWriter();
  let separator = '';
  text.add('[');
  for (const [id, meta] of members) {
    text.add(`${separator}{"id":${JSON.stringify(id)},"meta":`);
    yield* text.value(meta);
    text.add('}');
    separator = ',';
  }
  text.add(']');
  return text.take();
}
