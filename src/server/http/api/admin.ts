import { MillraceError } from '../../../protocol/errors.ts';
import { decodeValue } from '../../../protocol/values.ts';
import { jsonReply, NO_CONTENT } from '../replies.ts';
import { adminOnly, type HttpCaller } from './caller.ts';
import { queryOf, unescapePath } from './input.ts';

const ROUTES =
  'GET /admin/connections, /admin/bans, /admin/consumers and /admin/users/<id>/disconnections, ' +
  'DELETE /admin/consumers/<name>, ' +
  'and POST /admin/users/<id>/disconnect, /reauthorize, /ban and /unban';

export const showToAdmin = adminOnly(async (caller, rest) => jsonReply(200, JSON.stringify(await find(caller, rest))));

export const actOnUser = adminOnly(async (caller, rest) => {
  const { admin } = caller.node;
  const { userId, action } = userPathOf(rest);
  if (action === 'disconnect' || action === 'reauthorize') await admin.revoke({ type: action, userId });
  else if (action === 'ban') await admin.ban(userId, await banOptionsOf(caller));
  else if (action === 'unban') await admin.unban(userId);
  else throw notFound();
  return NO_CONTENT;
});

export const removeConsumer = adminOnly(async ({ node, request }, rest) => {
  const [, name] = /^consumers\/(.+)$/.exec(rest) ?? [];
  if (!name) throw notFound();
  const isRemoved = await node.consumers.remove(unescapePath(name), Object.fromEntries(queryOf(request)));
  if (!isRemoved) throw new MillraceError('NOT_FOUND', 'There is no such consumer');
  return NO_CONTENT;
});

function find({ node: { admin, consumers }, request }: HttpCaller, rest: string): unknown {
  if (rest === 'connections') return admin.connections(Object.fromEntries(queryOf(request)));
  if (rest === 'consumers') return consumers.list();
  if (rest === 'bans') return admin.bans();
  const { userId, action } = userPathOf(rest);
  if (action !== 'disconnections') throw notFound();
  return admin.disconnections(userId);
}

/** The options come as the body or as the query. Neither is ever ignored, since that would make the ban permanent. */
async function banOptionsOf(caller: HttpCaller): Promise<unknown> {
  const query = Array.from(queryOf(caller.request), ([key, text]) => [key, /^\d+$/.test(text) ? Number(text) : text]);
  const bytes = (await caller.readValue('ban'))?.value;
  const body = bytes && decodeValue(bytes);
  if (body === undefined || body === null) return Object.fromEntries(query);
  if (query.length === 0) return body;
  throw new MillraceError('INVALID_OPTION', 'Give "forMs" in the body or in the query, not both');
}

function userPathOf(rest: string): { userId: string; action: string } {
  const [, user, action] = /^users\/(.+)\/(\w+)$/.exec(rest) ?? [];
  if (!user || !action) throw notFound();
  return { userId: unescapePath(user), action };
}

function notFound(): MillraceError {
  return new MillraceError('NOT_FOUND', `The admin routes are ${ROUTES}`);
}
