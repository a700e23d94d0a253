import { decodeEvent, EdgeMessageType, EdgeRequestType, MessageType } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader, Span } from '../../../protocol/message-reader.ts';
import { checkName } from '../../../protocol/names.ts';
import type { Topics } from '../../config/topics.ts';
import type { Audiences } from '../../connection/audiences.ts';
import type { Connection } from '../../connection/connection.ts';
import { hasDeclaredFields } from '../../connection/dispatcher.ts';
import type { AttachedEdges } from '../../origin/edges.ts';
import type { OriginParts } from '../../origin/origin-parts.ts';
import { SLICE_BYTES, whileTurnLasts, type Work } from '../../support/slices.ts';
import type { Wait } from '../../support/wait.ts';
import type { EventAdapter, EventSink, Publisher } from './adapter.ts';
import type { EventMessageHandler } from './handler.ts';

const GAPS_PER_STEP = 64;

/**
 * Events on an origin. It sits between the adapter and the node's own handler, and passes each event to the edges too.
 * An event's bytes are relayed as they are, in both directions.
 */
export class OriginEvents implements EventSink {
  readonly #edges: AttachedEdges;
  readonly #audiences: Audiences;
  readonly #adapter: EventAdapter;
  readonly #handler: EventMessageHandler;
  readonly #topics: Topics;

  constructor({ edges, subscriptions, config }: OriginParts, adapter: EventAdapter, handler: EventMessageHandler) {
    this.#edges = edges;
    this.#audiences = subscriptions.event;
    this.#adapter = adapter;
    this.#handler = handler;
    this.#topics = config.topics;
    edges.on(EdgeMessageType.Publish, ({ connection }, message) => this.#onPublish(connection, message));
    edges.on(EdgeMessageType.Lost, ({ connection }) => this.#reportLoss(connection));
    edges.onRequest(EdgeRequestType.Sync, ({ connection }, id) => {
      if (adapter.whenSent) adapter.whenSent((isSent) => connection.ok(id, isSent));
      else connection.ok(id, true);
    });
    edges.observers.push({ onEnd: ({ connection }, reason) => reason !== 'left' && this.#reportLoss(connection) });
  }

  deliver(name: string, event: Span, except?: Publisher): void {
    this.#handler.deliver(name, event, except);
    if (this.#edges.all.size === 0) return;
    const route = this.#audiences.route(name);
    if (route.length > 0) this.#edges.coalescer.add(route, event, except?.handle);
  }

  deliverFromBatch(name: string, batch: MessageReader): void {
    if (this.#edges.all.size === 0) this.#handler.deliverFromBatch(name, batch);
    else this.deliver(name, batch);
  }

  /** The edge has applied the rules and added any metadata, so only the event's own type byte has to be put back. */
  #onPublish(connection: Connection, message: MessageReader): Wait {
    const type = hasDeclaredFields(message, MessageType.Event) ? MessageType.Event : MessageType.StampedEvent;
    if (!hasDeclaredFields(message, type)) throw new MillraceError('INVALID_MESSAGE', 'That is not an event');
    message.bytes[message.position - 1] = type;
    const name = checkName(decodeEvent(message).name, connection.limits);
    return this.#adapter.publish({ name, settings: this.#topics.settingsOf(name) }, message, connection, false);
  }

  /** Events that an edge took from its clients may never have got here, so every other subscriber gets a gap. */
  #reportLoss(edge: Connection): void {
    this.#adapter.reportLoss?.();
    void whileTurnLasts(SLICE_BYTES, this.#sendGaps(edge), 'gap');
  }

  *#sendGaps(edge: Connection): Work<void> {
    let count = 0;
    for (const audiences of [this.#audiences, this.#handler.audiences]) {
      for (const selector of Array.from(audiences.selectors())) {
        const audience = audiences.get(selector);
        if (!audience?.isLive) continue;
        for (const member of Array.from(audience.members())) {
          if (member.audience && member.connection !== edge) member.onGap();
          if (++count % GAPS_PER_STEP === 0) yield;
        }
      }
    }
  }
}
