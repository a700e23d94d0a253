import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { SessionListener } from '../../../session/session.ts';

/** The longest wait for an `End`, since the edge handles none of the origin's messages meanwhile. */
const MAX_GROUP_MS = 1000;

/** Keeps the origin's messages from `Begin` to `End`, so that an edge takes all the changes of a commit in one go. */
export class MessageGroups implements SessionListener {
  /** Wraps the handling of a group's messages. */
  around = (handle: () => void): void => handle();

  readonly #onMessage: (message: MessageReader) => void;
  #depth = 0;
  #kept: MessageReader[] | undefined;
  #begunAt = 0;

  constructor(onMessage: (message: MessageReader) => void) {
    this.#onMessage = onMessage;
  }

  onGroupBegin(): void {
    this.#depth++;
    if (!this.#kept) this.#begunAt = performance.now();
    this.#kept ??= [];
  }

  onGroupEnd(): void {
    if (--this.#depth === 0) this.#flush();
  }

  /** Handles the message, now or with the rest of its group. */
  add(message: MessageReader): void {
    if (!this.#kept) return this.#onMessage(message);
    this.#kept.push(message.copy());
    if (performance.now() - this.#begunAt > MAX_GROUP_MS) this.#flush();
  }

  /** An incomplete group is dropped, like everything else that was still on its way. */
  onLost(): void {
    this.#depth = 0;
    this.#kept = undefined;
  }

  #flush(): void {
    const messages = this.#kept;
    this.#kept = undefined;
    if (messages) this.around(() => messages.forEach(this.#onMessage));
  }
}
