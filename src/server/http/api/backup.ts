import { Readable } from 'node:stream';
import { MillraceError } from '../../../protocol/errors.ts';
import type { Node } from '../../node/node.ts';
import type { HttpBudget } from '../http-budget.ts';
import type { Reply } from '../request.ts';
import { adminOnly } from './caller.ts';

const MAX_BACKUPS = 4;
/** The last one keeps nginx from collecting the reply. */
const HEADERS = { 'content-type': 'text/plain', 'cache-control': 'no-store', 'x-accel-buffering': 'no' };

/** Streams a backup for `millrace export --url`. */
export const sendBackup = adminOnly(
  ({ node }, _rest, { workers, budget }) => workers?.backup() ?? backupReply(node, budget),
);

export function backupReply({ backups }: Node, budget: HttpBudget): Reply {
  if (!backups)
    throw new MillraceError('INVALID_OPTION', 'The node is an edge, which stores nothing: back up its origin');
  if (backups.count >= MAX_BACKUPS) {
    throw new MillraceError('UNAVAILABLE', `A node sends ${MAX_BACKUPS} backups at a time: try again later`);
  }
  return { status: 200, headers: HEADERS, body: Readable.from(backups.lines(budget), { objectMode: false }) };
}
