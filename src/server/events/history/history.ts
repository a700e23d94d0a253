import { EventMessage, type Position, type Resumption } from '../../../protocol/events.ts';
import type { EventTopic } from '../../backbone/events.ts';
import type { HistoryBackbone, HistorySink, StoredEvent } from '../../backbone/history.ts';
import type { Topics } from '../../config/topics.ts';
import type { Audiences } from '../../connection/audiences.ts';
import { compose } from '../../connection/compose.ts';
import type { Connection } from '../../connection/connection.ts';
import type { WriteLoad } from '../../connection/write-backlog.ts';
import type { NodeParts } from '../../node-parts.ts';
import type { Wait } from '../../support/wait.ts';
import { Coverage } from './coverage.ts';
import { Emitter, type EmittedEvent } from './emitter.ts';
import { decodeBody, encodeBody, stampOf } from './event-body.ts';
import { HistorySubscription } from './history-subscription.ts';
import { LogTail } from './log-tail.ts';
import { Subscriber, type Subscribers } from './subscriber.ts';

/** Events on topics with history: stores them first, and sends them on as the backbone numbers them. */
export class History implements HistorySink {
  readonly #backbone: HistoryBackbone;
  readonly #topics: Topics;
  readonly #audiences: Audiences;
  readonly #all: Subscribers;
  readonly #tails = new Map<number, LogTail>();
  /** The logs that have grown since subscribers were last told where they end. */
  readonly #grown = new Set<LogTail>();
  readonly #progressMs: number;
  readonly #load: WriteLoad = { bytes: 0 };
  readonly #emitters = { attach: (connection: Connection) => new Emitter(connection, this.#load) };
  readonly #subscribers = { attach: (connection: Connection) => new Subscriber(connection, this.#backbone, this.#all) };

  constructor({ backbone, fanOut, config }: NodeParts, audiences: Audiences) {
    this.#backbone = backbone.history;
    this.#topics = config.topics;
    this.#audiences = audiences;
    this.#all = { fanOut, audience: fanOut.openAudience(), byClient: new Map() };
    this.#progressMs = config.heartbeatMs;
    backbone.history.deliverTo(this);
  }

  /** `id` is answered once the event is stored. Later messages wait only if too much is not. */
  emit(connection: Connection, { name, settings }: EventTopic, data: Uint8Array, id: number, echo: boolean): Wait {
    const author = connection.attachment(this.#emitters);
    const sender = settings.sender ? connection.user.id : undefined;
    const retention = settings.history!;
    const body = encodeBody({ sender, except: echo ? undefined : connection.clientId, ttl: retention.ttl, data });
    const event: EmittedEvent = { id, name, body, persist: settings.persist, retention, author };
    this.#backbone.append(event);
    return author.count(event);
  }

  /** Makes a subscription that has yet to join its audience, unless no name under `selector` has history. */
  subscription(
    connection: Connection,
    id: number,
    selector: string,
    resumption: Required<Resumption>,
  ): HistorySubscription | undefined {
    if (!this.#topics.hasHistory) return undefined;
    const coverage = new Coverage(selector, this.#topics, this.#backbone);
    if (coverage.logs.length === 0) return undefined;
    const tails = coverage.logs.map((log) => this.#tailOf(log));
    return new HistorySubscription(connection.attachment(this.#subscribers), id, coverage, tails, resumption);
  }

  deliver(after: Position, head: Position, events: readonly StoredEvent[]): void {
    const [log, epoch] = head;
    const { fanOut, byClient } = this.#all;
    const tail = this.#tailOf(log);
    const passedOver = new Set<Connection>();
    tail.expect(after);
    for (const { name, number, time, body } of events) {
      const route = this.#audiences.route(name);
      if (route.length === 0) continue;
      const { sender, except, data } = decodeBody(body);
      const emitter = except === undefined ? undefined : byClient.get(except);
      if (emitter) passedOver.add(emitter);
      const stamp = stampOf(sender, time, [log, epoch, number]);
      const message = compose(EventMessage.StampedEvent).string(name).value(stamp).encoded(data).end();
      fanOut.publish(route, message.span(), emitter?.handle);
    }
    tail.advance(head);
    if (this.#grown.size === 0) setTimeout(() => this.#announceProgress(), this.#progressMs).unref();
    this.#grown.add(tail);
    // Or a client would take its own events, once they are dropped, for ones that it has missed.
    for (const connection of passedOver) connection.send(compose(EventMessage.Reached).value(head).end().span());
  }

  #tailOf(log: number): LogTail {
    let tail = this.#tails.get(log);
    if (!tail) this.#tails.set(log, (tail = new LogTail(log, this.#backbone)));
    return tail;
  }

  /** Keeps the positions of quiet subscriptions recent, so that their recovery is short and meets no forgotten names. */
  #announceProgress(): void {
    const { fanOut, audience } = this.#all;
    for (const { head } of this.#grown) {
      if (head) fanOut.publish([audience], compose(EventMessage.Reached).value(head).end().span());
    }
    this.#grown.clear();
  }
}
