import {
  decodeChangesResult,
  encodeEdgeAwaitChanges,
  encodeEdgeReadChanges,
} from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { OriginRequests } from '../../adapters/upstream/requests.ts';
import type { ChangeAdapter, ChangePage, ChangeQuery } from './adapter.ts';

/** Change feeds on an edge, which asks its origin for each page. */
export class UpstreamChanges implements ChangeAdapter {
  readonly isStandalone = false;
  readonly #requests: OriginRequests;

  constructor(requests: OriginRequests) {
    this.#requests = requests;
  }

  read({ selector, from, isResumed, limit, bytes }: ChangeQuery): Promise<ChangePage> {
    return new Promise((resolve, reject) => {
      this.#requests.send({
        whenOffline: 'repeat',
        encode: (to, id) => encodeEdgeReadChanges(to, id, selector, from, isResumed, limit, bytes),
        onAnswer: (result) =>
          resolve({
            ...decodeChangesResult(result),
            changes: new Uint8Array(result.bytes.subarray(result.position, result.end)),
          }),
        onFail: reject,
      });
    });
  }

  wait(selector: string, position: string, done: (error?: MillraceError) => void): () => void {
    let isWanted = true;
    const id = this.#requests.send({
      whenOffline: 'fail',
      encode: (to, requestId) => encodeEdgeAwaitChanges(to, requestId, selector, position),
      onAnswer: () => done(),
      onFail(error, cause) {
        const reason = cause === 'lost' ? new MillraceError('UNAVAILABLE', "The edge's origin is away") : error;
        queueMicrotask(() => isWanted && done(reason));
      },
    });
    return () => {
      isWanted = false;
      this.#requests.cancel(id);
    };
  }
}
