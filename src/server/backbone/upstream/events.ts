import { Ask, EdgeMessage } from '../../../protocol/edge.ts';
import { EventMessage } from '../../../protocol/events.ts';
import type { MessageReader, Span } from '../../../protocol/message-reader.ts';
import { SessionMessage } from '../../../protocol/session.ts';
import type { Wait } from '../../wait.ts';
import type { EventBackbone, EventSink, EventTopic, Publisher } from '../events.ts';
import type { Follower } from '../feed.ts';
import { Following, UpstreamFeed } from './feed.ts';
import type { Origin } from './origin.ts';
import type { Uplink } from './uplink.ts';

/**
 * Delivers an event on its own edge at once, and sends its bytes up for everybody else. Nothing is sent twice, and nothing
 * is lost unless the link breaks. If anything may have been, the origin is told on its return, and reports a gap.
 */
export class UpstreamEvents implements EventBackbone {
  readonly #uplink: Uplink;
  readonly #feed: UpstreamFeed<Following>;
  #sink!: EventSink;
  #publishedAt = -Infinity;
  /** Those who share the `Sync` of this turn. */
  #waiters: ((isSent: boolean) => void)[] = [];

  constructor({ uplink, commitments }: Origin) {
    this.#uplink = uplink;
    this.#feed = new UpstreamFeed(commitments, (selector) => new Following('event', selector));
    const onEvent = (event: MessageReader): void => this.#sink.deliver(event.string(), event);
    uplink.route(EventMessage.Event, onEvent);
    uplink.route(EventMessage.StampedEvent, onEvent);
    uplink.listen({
      onUp: () => {
        if (this.#publishedAt >= uplink.unsureSince) this.reportLoss();
      },
    });
  }

  deliverTo(sink: EventSink): void {
    this.#sink = sink;
  }

  follow(selector: string, follower: Follower): () => void {
    return this.#feed.follow(selector, follower);
  }

  publish(topic: EventTopic, event: Span, publisher: Publisher, echo: boolean): Wait {
    this.#publishedAt = performance.now();
    const wait = this.#uplink.isUp ? this.#uplink.relay(EdgeMessage.Publish, event) : undefined;
    this.#sink.deliver(topic.name, event, echo ? undefined : publisher);
    return wait;
  }

  whenSent(done: (isSent: boolean) => void): void {
    if (this.#waiters.push(done) === 1) queueMicrotask(this.#sync);
  }

  reportLoss(): void {
    const uplink = this.#uplink;
    this.#publishedAt = performance.now();
    if (uplink.isUp) uplink.send(uplink.begin(EdgeMessage.Lost));
  }

  readonly #sync = (): void => {
    const uplink = this.#uplink;
    const waiters = this.#waiters;
    const answer = (isSent: boolean): void => waiters.forEach((done) => done(isSent));
    this.#waiters = [];
    if (!uplink.isUp) return answer(false);
    const id = uplink.request({
      ask: Ask.Sync,
      write() {},
      onReply(message) {
        uplink.forget(id);
        answer(message.type === SessionMessage.Ok && message.value() === true);
      },
      onLost: () => answer(false),
    });
  };
}
