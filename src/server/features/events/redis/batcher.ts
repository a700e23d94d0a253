import type { Span } from '../../../../protocol/message-reader.ts';
import { MessageWriter } from '../../../../protocol/message-writer.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import { INTEREST_LUA, type Interests } from '../../../adapters/redis/interests.ts';
import { InputWriter } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';
import { Waiters } from '../../../adapters/redis/waiters.ts';
import { UnconfirmedBytes } from '../../../adapters/unconfirmed-bytes.ts';
import type { Wait } from '../../../support/wait.ts';

const PUBLISH = defineKeyedScript(new URL('publish.lua', import.meta.url), { prelude: INTEREST_LUA });

/** A batch is sent early at this size, because larger ones are no cheaper for each byte, and Redis copies one for each node. */
const FLUSH_BYTES = 64 * 1024;
/** Publishers wait while Redis has yet to confirm this many bytes. */
const MAX_UNCONFIRMED_BYTES = 4 * 1024 * 1024;
const SLASH = 0x2f;

/** Has the batches of all groups sent together: once in each window, or at the end of the turn if the node is quiet. */
export class BatchWindow {
  readonly #windowMs: number;
  readonly #filled = new Set<EventBatcher>();
  #flushedAt = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(windowMs: number) {
    this.#windowMs = windowMs;
  }

  add(batcher: EventBatcher): void {
    if (this.#filled.size === 0) {
      if (performance.now() - this.#flushedAt >= this.#windowMs) queueMicrotask(this.flush);
      else this.#timer = setTimeout(this.flush, this.#windowMs);
    }
    this.#filled.add(batcher);
  }

  readonly flush = (): void => {
    clearTimeout(this.#timer);
    if (this.#filled.size === 0) return;
    for (const batcher of this.#filled) batcher.flush();
    this.#filled.clear();
    this.#flushedAt = performance.now();
  };
}

/** Collects a node's events for one group, and gives them to publish.lua as one batch for each window. */
export class EventBatcher {
  readonly #bus: Bus;
  readonly #interests: Interests;
  readonly #window: BatchWindow;
  readonly #events = new MessageWriter();
  readonly #input = new InputWriter();
  readonly #unconfirmed = new UnconfirmedBytes(MAX_UNCONFIRMED_BYTES);
  /** The first segment of the latest events. */
  #segment = '';
  /** How many batches have been begun, and how many Redis has confirmed, on the current connection. */
  #begun = 0;
  #confirmed = 0;
  readonly #waiters = new Waiters();

  constructor(bus: Bus, interests: Interests, window: BatchWindow) {
    this.#bus = bus;
    this.#interests = interests;
    this.#window = window;
    bus.listen({ onDown: () => this.#onDown() });
  }

  /** While the bus is down the event is dropped. The other nodes report a gap when this one is back. */
  add(name: string, event: Span): Wait {
    if (!this.#bus.isUp) return;
    const events = this.#events;
    if (events.length === 0) {
      this.#begun++;
      this.#window.add(this);
      this.#input.text(this.#interests.channels).text(this.#bus.node);
      this.#beginRun(name);
    } else if (!hasFirstSegment(name, this.#segment)) {
      this.#input.count(events.length);
      this.#beginRun(name);
    }
    events.appendSpan(event);
    if (events.length >= FLUSH_BYTES) this.flush();
    return this.#unconfirmed.backpressure;
  }

  /** While the bus is down there is nothing to wait for. */
  whenSent(done: (isSent: boolean) => void): void {
    if (this.#confirmed === this.#begun) done(true);
    else this.#waiters.add(this.#begun, done);
  }

  flush(): void {
    const { bytes, length } = this.#events;
    if (length === 0) return;
    const input = [bytes.subarray(0, length), this.#input.count(length).take()];
    this.#unconfirmed.add(length);
    this.#bus.call(PUBLISH, [this.#interests.key], input, (parts) => {
      if (!parts) return;
      this.#unconfirmed.remove(length);
      this.#waiters.onConfirmed(++this.#confirmed);
    });
    this.#events.clear();
  }

  #beginRun(name: string): void {
    const end = name.indexOf('/');
    this.#input.text((this.#segment = end < 0 ? name : name.slice(0, end)));
  }

  #onDown(): void {
    this.#events.clear();
    this.#input.take();
    this.#begun = this.#confirmed = 0;
    this.#unconfirmed.clear();
    this.#waiters.onDisconnect();
  }
}

function hasFirstSegment(name: string, segment: string): boolean {
  const { length } = segment;
  if (name.length < length || (name.length > length && name.charCodeAt(length) !== SLASH)) return false;
  for (let at = 0; at < length; at++) if (name.charCodeAt(at) !== segment.charCodeAt(at)) return false;
  return true;
}
