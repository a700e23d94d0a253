import { decodePosition, decodeReplayed, encodeSubscribe, MessageType } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import { HistoryPositions, type EventMetadata, type Position } from '../../protocol/events.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { checkSelector } from '../../protocol/names.ts';
import { formatPosition, formatPositions, parsePositions } from '../../protocol/positions.ts';
import { callSafely, checkFunction, reportIfRejected } from '../callbacks.ts';
import type { ClientSession } from '../client-session.ts';
import { BaseSubscriberHandle } from '../listen/subscriber-handle.ts';
import type { NameRouter } from '../name-router.ts';
import { checkKeys } from '../options.ts';

/** The handle of `events.subscribe`. On topics with history, it resumes after a break from its last positions. */
export class Subscription extends BaseSubscriberHandle {
  readonly positions = new HistoryPositions();

  readonly #router: NameRouter<Subscription>;
  readonly #selector: string;
  readonly #handler: EventHandler<unknown>;
  readonly #options: SubscribeOptions;
  /**
   * Whether the node has started the subscription on this connection. Earlier events were sent for other subscriptions.
   */
  #isActive = false;
  /** Whether the subscription was interrupted, and may have missed events. */
  #hasGap = false;
  #replay: number | undefined;
  /** Whether the subscription is catching up from the option `from`. */
  #isStarting = false;

  constructor(
    session: ClientSession,
    router: NameRouter<Subscription>,
    selector: string,
    handler: EventHandler<unknown>,
    options: SubscribeOptions,
  ) {
    super(session, selector);
    this.#router = router;
    this.#selector = selector;
    this.#handler = handler;
    this.#options = options;
  }

  onEvent(data: unknown, info: EventInfo, position: Position | undefined): void {
    if (position ? this.positions.advance(position) : this.#isActive)
      this.#deliver(data, position ? this.#withPosition(info) : info);
  }

  #withPosition({ name, sender, time, replayed }: EventInfo): EventInfo {
    const { all } = this.positions;
    const [log, epoch, number, lastName, nameNumber = number] = all[0]!;
    // In the replay of a single name, the event's own number says all.
    if (all.length === 1 && (lastName === undefined || lastName === this.#selector)) {
      return { name, sender, time, replayed, position: formatPosition([log, epoch, nameNumber]) };
    }
    return {
      name,
      sender,
      time,
      replayed,
      // With up to a position for each shard, the text is made only if it is wanted.
      get position() {
        return formatPositions(all);
      },
    };
  }

  #deliver(data: unknown, info: EventInfo): void {
    const handler = this.#handler;
    try {
      reportIfRejected(handler(data, info), this.session.report);
    } catch (error) {
      this.session.report(error);
    }
  }

  override onOk(result: MessageReader): void {
    // An `Ok` with a result says that the node has itself sent `Gap` for anything that was missed.
    const hasGap = !result.hasMore && (this.#hasGap || this.status === 'stale');
    if (this.#isStarting && !result.hasMore)
      return this.#fail('INVALID_OPTION', 'The option "from" needs a topic with history');
    this.#isStarting = false;
    this.#replay = undefined;
    this.#isActive = true;
    this.#hasGap = false;
    super.onOk(result);
    if (hasGap) this.#reportGap();
  }

  override onMessage(message: MessageReader): void {
    if (message.type === MessageType.Gap) {
      this.#reportGap();
    } else if (message.type === MessageType.Replayed) {
      const { name, metadata } = decodeReplayed(message);
      this.positions.set(metadata.at);
      this.#deliver(message.value(), this.#withPosition(eventInfoOf(name, metadata)));
    } else if (message.type === MessageType.Position) {
      const { position, isCaughtUp } = decodePosition(message);
      this.positions.set(position, isCaughtUp);
    } else {
      if (message.type === MessageType.Stale) this.positions.interrupt();
      this.#isActive = true;
      super.onMessage(message);
    }
  }

  protected attach(): void {
    checkSelector(this.#selector);
    checkFunction(this.#handler, 'handler');
    checkKeys(this.#options, ['onGap', 'replay', 'from']);
    const { replay, from } = this.#options;
    const positions = from === undefined ? [] : parsePositions(from, 'from');
    for (const position of positions) this.positions.set(position);
    this.#isStarting = from !== undefined;
    // A position within a replay needs the rest of that replay.
    this.#replay = replay ?? (positions.some((position) => position.length > 3) ? Number.MAX_SAFE_INTEGER : undefined);
    if (this.#options.onGap !== undefined) checkFunction(this.#options.onGap, 'option "onGap"');
    this.#router.add(this.#selector, this);
  }

  protected detach(): void {
    this.onInterrupted();
    this.#router.delete(this.#selector, this);
  }

  protected encode(to: MessageWriter): MessageWriter {
    const options = { replay: this.#replay, from: this.positions.all, resumed: this.#hasGap };
    if (this.#isStarting) Object.assign(options, { given: true });
    return encodeSubscribe(to, this.id, this.#selector, options);
  }

  protected override onInterrupted(): void {
    this.#hasGap ||= this.#isActive;
    this.#isActive = false;
    this.positions.interrupt();
  }

  #fail(code: 'INVALID_OPTION' | 'POSITION_LOST', message: string): void {
    this.sendRelease();
    this.onFail(new MillraceError(code, message, { topic: this.#selector }));
  }

  #reportGap(): void {
    if (this.#isStarting && !this.#options.onGap) {
      return this.#fail(
        'POSITION_LOST',
        'Events after the position are no longer kept: give "onGap" to go on without them',
      );
    }
    if (this.#options.onGap && this.status !== 'closed') callSafely(this.session.report, this.#options.onGap);
  }
}

export interface EventInfo {
  readonly name: string;
  /** The id of the user who emitted it, on topics with `sender: true`. */
  readonly sender: string | undefined;
  /** When it was stored, in milliseconds since 1970, on topics with `history`. */
  readonly time: number | undefined;
  /** Whether it is a past event: one that `replay` asked for, or that was missed during a break. */
  readonly replayed: boolean;
  /** On topics with `history`: pass it as `from` to continue after this event, or as `before` to read earlier ones. */
  readonly position?: string;
}

export type EventHandler<T> = (data: T, info: EventInfo) => unknown;

export interface SubscribeOptions {
  /** On topics with `history`, how many of each name's last events to deliver before `ready`. */
  readonly replay?: number;
  /** An event's `position`. The events after it are delivered before `ready`. */
  readonly from?: string | undefined;
  /** Called after a break, if the subscription may have missed events that history cannot replay. */
  readonly onGap?: () => unknown;
}

export function eventInfoOf(name: string, metadata: EventMetadata | undefined): EventInfo {
  return { name, sender: metadata?.sender, time: metadata?.time, replayed: !!metadata?.replayed };
}
