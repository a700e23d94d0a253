import type { Route } from '../route.ts';
import { actOnUser, removeConsumer, showToAdmin } from './admin.ts';
import { sendBackup } from './backup.ts';
import { getChanges } from './changes.ts';
import { withCors } from './cors.ts';
import { emitBatch, emitOne } from './events.ts';
import { getHistory } from './history.ts';
import { listRoom } from './presence.ts';
import { findRows } from './queries.ts';
import { deleteRecord, getRecord, patchRecord, putRecord } from './records.ts';
import { call } from './rpc.ts';
import { streamEvents } from './sse/route.ts';
import { postTransaction } from './transaction.ts';

export const API_ROUTES = {
  batch: withCors({ POST: emitBatch }),
  events: withCors({ POST: emitOne }),
  records: withCors({ GET: getRecord, PUT: putRecord, PATCH: patchRecord, DELETE: deleteRecord }),
  transaction: withCors({ POST: postTransaction }),
  query: withCors({ POST: findRows }),
  changes: withCors({ GET: getChanges }),
  history: withCors({ GET: getHistory }),
  rpc: withCors({ POST: call }),
  presence: withCors({ GET: listRoom }),
  sse: withCors({ GET: streamEvents }),
  backup: withCors({ POST: sendBackup }),
  admin: withCors({ GET: showToAdmin, POST: actOnUser, DELETE: removeConsumer }),
} satisfies Record<string, Route>;
