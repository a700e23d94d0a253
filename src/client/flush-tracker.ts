import { encodeFlush } from '../protocol/codec.generated.ts';
import { MillraceError } from '../protocol/errors.ts';
import type { SessionListener } from '../session/session.ts';
import type { ClientSession } from './client-session.ts';
import { request } from './request.ts';

/** Keeps count of the messages that get no answer of their own, so that `flush` can say whether all of them arrived. */
export class FlushTracker implements SessionListener {
  readonly #session: ClientSession;
  readonly #pendingSources: (() => Promise<unknown> | undefined)[] = [];
  #sent = 0;
  #handled = 0;
  #mayHaveLost = false;

  constructor(session: ClientSession) {
    this.#session = session;
    session.listeners.add(this);
  }

  /** Whether anything has been sent or queued that the node is not known to have handled. */
  get hasPending(): boolean {
    return this.#sent > this.#handled || this.#session.exchanges.size > 0 || this.pendingWork().length > 0;
  }

  /** Whether some message without an answer of its own may not have arrived. */
  get hasUnconfirmed(): boolean {
    return this.#mayHaveLost || this.#sent > this.#handled;
  }

  countUnanswered(): void {
    this.#sent++;
  }

  /** Makes each `flush` also call `pending` and wait for the promise it returns, which must not reject. */
  include(pending: () => Promise<unknown> | undefined): void {
    this.#pendingSources.push(pending);
  }

  /** After messages may have been lost, the next flush that reaches the node rejects with `OUTCOME_UNKNOWN`. */
  flush(): Promise<void> {
    const sent = this.#sent;
    const pending = this.pendingWork();
    return request<unknown>(this.#session, {
      encode: encodeFlush,
      decode: () => {
        this.#handled = Math.max(this.#handled, sent);
        if (!this.#mayHaveLost) return Promise.all(pending).then(() => {});
        this.#mayHaveLost = false;
        throw new MillraceError('OUTCOME_UNKNOWN', 'A connection was lost, and with it perhaps some of what was sent');
      },
    }) as Promise<void>;
  }

  /** Flushes at each heartbeat, so that a connection lost long after the last emit does not put that emit in doubt. */
  onHeartbeat(): void {
    if (this.#sent > this.#handled) void this.confirm();
  }

  /**
   * Sends a `Flush` of the client's own, and gives `onId` its id. It never rejects: a failure is kept for the
   * application's next `flush`.
   */
  confirm(onId?: (id: number) => void): Promise<void> {
    const sent = this.#sent;
    const isInDoubt = sent > this.#handled;
    return request(this.#session, {
      encode(to, id) {
        onId?.(id);
        return encodeFlush(to, id);
      },
      decode: () => void (this.#handled = Math.max(this.#handled, sent)),
    }).catch(() => void (this.#mayHaveLost ||= isInDoubt));
  }

  onLost(): void {
    this.#mayHaveLost ||= this.#sent > this.#handled;
    this.#handled = this.#sent;
  }

  pendingWork(): Promise<unknown>[] {
    return this.#pendingSources.flatMap((pending) => pending() ?? []);
  }
}
