import { hash } from 'node:crypto';
import {
  decodePosition,
  decodeReached,
  decodeReplayed,
  encodeSubscribe,
  MessageType,
} from '../../../../protocol/codec.generated.ts';
import {
  HistoryPositions,
  type EventMetadata,
  type Position,
  type ResumeOptions,
} from '../../../../protocol/events.ts';
import type { MessageReader } from '../../../../protocol/message-reader.ts';
import { matches } from '../../../../protocol/names.ts';
import { isPosition } from '../../../features/history/resumption.ts';
import { takeRun } from '../../../json/shared-text.ts';
import type { StreamContext } from './context.ts';
import { decodeEventHead } from './event-text.ts';

/** The id is sent with events and comes back in a request header, whose size servers limit. */
const MAX_ID_LENGTH = 6000;

/**
 * How far a subscription has come. `New`: not begun. `Covered`: gets live events. `Live`: has also finished its replay.
 */
const Stage = { New: 0, Covered: 1, Live: 2 } as const;
type Stage = (typeof Stage)[keyof typeof Stage];

type ResumePoint = readonly [stage: Stage, ...positions: Position[]];

/** The resume point of a subscription whose position is unknown. Resuming from it reports a gap. */
const UNKNOWN_POINT: ResumePoint = [Stage.Live];

/** The events of a stream. A name belongs to the first selector that matches it, so that no event comes twice. */
export class SseEvents {
  readonly #context: StreamContext;
  readonly #idCodec: StreamIdCodec;
  readonly #subscriptions: readonly SseSubscription[];

  constructor(
    context: StreamContext,
    selectors: readonly string[],
    replay: number | undefined,
    lastId: string | undefined,
  ) {
    this.#context = context;
    this.#idCodec = new StreamIdCodec(selectors);
    const points = this.#idCodec.decode(lastId);
    this.#subscriptions = selectors.map((selector, index) => new SseSubscription(selector, points[index]!));
    for (const subscription of this.#subscriptions) {
      const resumption: ResumeOptions = {
        replay: subscription.stage === Stage.Live ? undefined : replay,
        from: subscription.positions.all,
        resumed: subscription.hasGap,
      };
      context.register(
        (to, id) => encodeSubscribe(to, id, subscription.selector, resumption),
        (message) => this.#onReply(subscription, message),
      );
    }
  }

  /** Takes `Event`, `StampedEvent` and `Reached`. It may take the events that follow too, and move the reader to the last. */
  onMessage(message: MessageReader): void {
    // Once all selectors are covered, an event without a position is sent whatever its name, and changes no state.
    if (isPlainEvent(message.type) && this.#subscriptions.every(({ isCovered }) => isCovered)) {
      const run = takeRun(message, isPlainEvent);
      return this.#context.sendText(run.end - run.start, this.#context.shared.events.ofRun(run));
    }
    if (message.type === MessageType.Reached) {
      const { position } = decodeReached(message);
      const moved = this.#subscriptions.filter(({ positions }) => positions.advance(position));
      if (moved.length > 0) this.#context.send({ id: this.#id() });
      return;
    }
    const { name, metadata } = decodeEventHead(message);
    const at = metadata?.at;
    const [owner, ...others] = this.#subscriptions.filter(({ selector }) => matches(selector, name));
    if (at) for (const { positions } of others) positions.advance(at);
    if (at ? owner?.positions.advance(at) : owner?.isCovered) this.#sendEvent(metadata, message);
  }

  #onReply(subscription: SseSubscription, message: MessageReader): void {
    switch (message.type) {
      case MessageType.Replayed: {
        const { name, metadata } = decodeReplayed(message);
        subscription.positions.set(metadata.at);
        const owner = this.#subscriptions.find(({ selector }) => matches(selector, name));
        if (owner === subscription) this.#sendEvent(metadata, message);
        return;
      }
      case MessageType.Position: {
        const { position, isCaughtUp } = decodePosition(message);
        subscription.positions.set(position, isCaughtUp);
        break;
      }
      case MessageType.Gap:
        return this.#sendGap(subscription);
      case MessageType.Stale:
        subscription.positions.interrupt();
        subscription.isCovered = true;
        if (subscription.stage === Stage.New) subscription.stage = Stage.Covered;
        else subscription.hasGap = true;
        break;
      case MessageType.Ok:
        // An `Ok` with a result comes from a subscription with history, which sends its own `Gap` if events were lost.
        if (subscription.hasGap && !message.hasMore) this.#sendGap(subscription);
        subscription.hasGap = false;
        subscription.isCovered = true;
        subscription.stage = Stage.Live;
        break;
      default:
        return;
    }
    this.#context.send({ id: this.#id() });
  }

  #sendEvent(metadata: EventMetadata | undefined, { bytes, start, end }: MessageReader): void {
    const text = this.#context.shared.events.ofMessage({ bytes, start, end });
    this.#context.sendText(end - start, text, metadata?.at && this.#id());
  }

  #sendGap({ selector }: SseSubscription): void {
    this.#context.send({ event: 'gap', data: JSON.stringify({ selector }) });
  }

  #id(): string {
    return this.#idCodec.encode(this.#subscriptions.map(({ stage, positions }) => [stage, ...positions.all]));
  }
}

/** One event selector of a stream. */
class SseSubscription {
  readonly selector: string;
  stage: Stage;
  /** Whether the node has answered this subscription. Events before that were sent for other selectors. */
  isCovered = false;
  /** Whether there was an interruption that has yet to be reported to the reader. */
  hasGap: boolean;
  readonly positions = new HistoryPositions();

  constructor(selector: string, [stage, ...positions]: ResumePoint) {
    this.selector = selector;
    this.stage = stage;
    this.hasGap = stage !== Stage.New;
    for (const position of positions) this.positions.set(position);
  }
}

/**
 * Encodes and decodes a stream's SSE `id`, which lets any node resume where the reader left off. The id holds a hash of
 * the event selectors, and a resume point for each.
 */
class StreamIdCodec {
  readonly #count: number;
  readonly #prefix: string;

  constructor(selectors: readonly string[]) {
    this.#count = selectors.length;
    this.#prefix = `${hash('sha256', selectors.join('\n'), 'base64url').slice(0, 6)}.`;
  }

  encode(points: readonly ResumePoint[]): string {
    const id = this.#prefix + Buffer.from(JSON.stringify(points)).toString('base64url');
    return id.length > MAX_ID_LENGTH ? this.#prefix : id;
  }

  /** An id that is malformed, or belongs to other selectors, gives resume points that report a gap. */
  decode(id: string | undefined): ResumePoint[] {
    const all = (point: ResumePoint) => Array.from({ length: this.#count }, () => point);
    if (!id) return all([Stage.New]);
    if (!id.startsWith(this.#prefix)) return all(UNKNOWN_POINT);
    try {
      const points: unknown = JSON.parse(Buffer.from(id.slice(this.#prefix.length), 'base64url').toString());
      return Array.isArray(points) && points.length === this.#count && points.every(isResumePoint)
        ? points
        : all(UNKNOWN_POINT);
    } catch {
      return all(UNKNOWN_POINT);
    }
  }
}

function isPlainEvent(type: number): boolean {
  return type === MessageType.Event;
}

function isResumePoint(point: unknown): point is ResumePoint {
  if (!Array.isArray(point)) return false;
  const [stage, ...positions] = point as unknown[];
  return Object.values(Stage).includes(stage as Stage) && positions.every(isPosition);
}
