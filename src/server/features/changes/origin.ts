import { decodeEdgeAwaitChanges, decodeEdgeReadChanges, EdgeRequestType } from '../../../protocol/codec.generated.ts';
import { PacedReads } from '../../connection/paced-reads.ts';
import { ATTACH_ACTION } from '../../origin/edges.ts';
import type { OriginParts } from '../../origin/origin-parts.ts';
import type { ChangeAdapter, ChangePage } from './adapter.ts';
import { MAX_PAGE_CHANGES } from './feed.ts';
import { answerWithPage } from './handler.ts';

/** Reads the log of changes for edges, which have applied the rules. Their feeds use the origin's positions. */
export function serveEdgeChanges({ edges }: OriginParts, adapter: ChangeAdapter): void {
  edges.onRequest(EdgeRequestType.ReadChanges, ({ connection }, id, message) => {
    const { selector, start: from, isResumed, limit, bytes } = decodeEdgeReadChanges(message, connection.limits);
    const { pacer, pageBytes } = connection.stateOf(PacedReads);
    const query = {
      selector,
      from,
      isResumed,
      limit: Math.min(limit, MAX_PAGE_CHANGES),
      bytes: Math.min(bytes, pageBytes),
    };
    pacer.add({
      isWanted: true,
      fetch: (done) => void adapter.read(query).then(done, done),
      send: (page: ChangePage) => answerWithPage(connection, id, page),
      fail: (error) => connection.fail(id, error),
    });
    return pacer.backpressure();
  });

  edges.onRequest(EdgeRequestType.AwaitChanges, ({ connection }, id, message) => {
    const { selector, position } = decodeEdgeAwaitChanges(message, connection.limits);
    const release = adapter.wait(selector, position, (error) => {
      connection.release(id, 'left');
      if (error) connection.fail(id, error);
      else connection.ok(id);
    });
    connection.registerUnchecked({ id, action: ATTACH_ACTION, release });
  });
}
