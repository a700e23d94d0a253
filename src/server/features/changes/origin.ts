import { decodeEdgeAwaitChanges, decodeEdgeReadChanges, EdgeRequestType } from '../../../protocol/codec.generated.ts';
import { ATTACH_ACTION } from '../../origin/edges.ts';
import type { OriginParts } from '../../origin/origin-parts.ts';
import type { ChangeAdapter } from './adapter.ts';
import { ChangeReads, MAX_PAGE_CHANGES } from './feed.ts';
import { answerWithPage } from './handler.ts';

/** Reads the log of changes for edges, which have applied the rules. Their feeds use the origin's positions. */
export function serveEdgeChanges({ edges }: OriginParts, adapter: ChangeAdapter): void {
  edges.onRequest(EdgeRequestType.ReadChanges, ({ connection }, id, message) => {
    const { selector, start: from, isResumed, limit, bytes } = decodeEdgeReadChanges(message, connection.limits);
    const reads = connection.stateOf(ChangeReads);
    reads.add(
      adapter,
      { selector, from, isResumed, limit: Math.min(limit, MAX_PAGE_CHANGES) },
      {
        isWanted: () => true,
        send: (page) => answerWithPage(connection, id, page),
        fail: (error) => connection.fail(id, error),
      },
      bytes,
    );
    return reads.pacer.backpressure();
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
