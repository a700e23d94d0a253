import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { SessionListener } from '../../../session/session.ts';
import type { Wait } from '../../support/wait.ts';

/** The longest wait for an `End`, since the edge handles none of the origin's messages meanwhile. */
const MAX_GROUP_MS = 1000;

/**
 * Keeps the origin's messages from `Begin` to `End`, so that an edge takes all the changes of a commit in one go. If the
 * `End` is overdue the messages are handled as they come, and the edge's own readers are left to wait for it.
 */
export class MessageGroups implements SessionListener {
  /** Wraps the handling of a group's messages. A promise from `handle` means that the group goes on until it resolves. */
  around = (handle: () => Wait): void => void handle();

  readonly #onMessage: (message: MessageReader) => void;
  #depth = 0;
  #kept: MessageReader[] | undefined;
  #begunAt = 0;
  /** Set while a group is overdue. */
  #endOverdue: (() => void) | undefined;

  constructor(onMessage: (message: MessageReader) => void) {
    this.#onMessage = onMessage;
  }

  onGroupBegin(): void {
    this.#depth++;
    if (this.#kept || this.#endOverdue) return;
    this.#begunAt = performance.now();
    this.#kept = [];
  }

  onGroupEnd(): void {
    this.#depth = Math.max(0, this.#depth - 1);
    if (this.#depth === 0) this.#flush();
  }

  /** Handles the message, now or with the rest of its group. */
  add(message: MessageReader): void {
    if (!this.#kept) return this.#onMessage(message);
    this.#kept.push(message.copy());
    if (performance.now() - this.#begunAt > MAX_GROUP_MS) this.#flush(true);
  }

  /** An incomplete group is dropped, like everything else that was still on its way. */
  onLost(): void {
    this.#depth = 0;
    this.#kept = undefined;
    this.#flush();
  }

  #flush(isOverdue = false): void {
    const messages = this.#kept;
    this.#kept = undefined;
    this.#endOverdue?.();
    this.#endOverdue = undefined;
    if (!messages) return;
    this.around(() => {
      const rest = isOverdue ? new Promise<void>((resolve) => (this.#endOverdue = resolve)) : undefined;
      messages.forEach(this.#onMessage);
      return rest;
    });
  }
}
