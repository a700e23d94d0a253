import {
  decodeEvent,
  encodeEdgeSync,
  encodeLost,
  encodePublish,
  MessageType,
} from '../../../protocol/codec.generated.ts';
import { MessageReader, type Span } from '../../../protocol/message-reader.ts';
import { MessageWriter } from '../../../protocol/message-writer.ts';
import type { BrokerListener } from '../../adapters/broker.ts';
import { UnconfirmedBytes } from '../../adapters/unconfirmed-bytes.ts';
import { UpstreamBroker, UpstreamSubscription } from '../../adapters/upstream/broker.ts';
import type { Uplink } from '../../adapters/upstream/uplink.ts';
import type { Wait } from '../../support/wait.ts';
import type { EventAdapter, EventSink, EventTopic, Publisher } from './adapter.ts';

/** Publishers wait while the origin has yet to confirm more than this many bytes. */
const UNCONFIRMED_BYTES = 2 * 1024 * 1024;

/** What one loop turn published, until the origin has confirmed it. */
class PublishBatch {
  bytes = 0;
  /** The events that this edge subscribes to, and for each the publisher who is not to get it. */
  readonly events = new MessageWriter();
  readonly excepted: (Publisher | undefined)[] = [];
  readonly waiters: ((isSent: boolean) => void)[] = [];
}

/**
 * Events on an edge. An event goes to the origin first, and to the edge's own subscribers once the origin has confirmed
 * it. Otherwise they could get it twice after a reconnect: from the edge, and again through the edge's next origin.
 * While the edge has no origin, they get it at once.
 */
export class UpstreamEvents implements EventAdapter {
  readonly #uplink: Uplink;
  readonly #broker: UpstreamBroker<UpstreamSubscription>;
  readonly #unconfirmed = new UnconfirmedBytes(UNCONFIRMED_BYTES);
  #sink!: EventSink;
  #batch: PublishBatch | undefined;
  /** Whether `Lost` must be sent after the next attach, because events may not have reached the previous origin. */
  #hasLost = false;

  constructor(uplink: Uplink) {
    this.#uplink = uplink;
    this.#broker = new UpstreamBroker((selector) => new UpstreamSubscription(uplink, 'event', selector));
    uplink.route(MessageType.Event, (event) => this.#sink.deliverFromBatch(decodeEvent(event).name, event));
    uplink.route(MessageType.StampedEvent, (event) => this.#deliver(event));
    uplink.afterRestore.add(() => this.#hasLost && this.reportLoss());
  }

  deliverTo(sink: EventSink): void {
    this.#sink = sink;
  }

  subscribe(selector: string, listener: BrokerListener): () => void {
    return this.#broker.subscribe(selector, listener);
  }

  publish({ name }: EventTopic, event: Span, publisher: Publisher, echo: boolean): Wait {
    const { outgoing } = this.#uplink;
    const except = echo ? undefined : publisher;
    if (!outgoing.isOnline) {
      this.#hasLost = true;
      return this.#sink.deliver(name, event, except);
    }
    const batch = this.#openBatch();
    outgoing.sendNow(encodePublish(outgoing.writer).fieldsOf(event));
    if (this.#broker.subscriptions.match(name).length > 0) {
      batch.events.appendSpan(event);
      batch.excepted.push(except);
    }
    batch.bytes += event.end - event.start;
    this.#unconfirmed.add(event.end - event.start);
    return this.#unconfirmed.backpressure;
  }

  whenSent(done: (isSent: boolean) => void): void {
    this.#openBatch().waiters.push(done);
  }

  reportLoss(): void {
    const { outgoing } = this.#uplink;
    this.#hasLost = !outgoing.isOnline;
    outgoing.sendNow(encodeLost(outgoing.writer));
  }

  /** Both types of event start with the name. */
  #deliver(event: MessageReader, except?: Publisher): void {
    this.#sink.deliver(decodeEvent(event).name, event, except);
  }

  #openBatch(): PublishBatch {
    if (!this.#batch) queueMicrotask(() => this.#sync());
    return (this.#batch ??= new PublishBatch());
  }

  /** Asks the origin to confirm the events of this turn. */
  #sync(): void {
    const batch = this.#batch!;
    this.#batch = undefined;
    this.#uplink.requests.send({
      whenOffline: 'fail',
      encode: encodeEdgeSync,
      onAnswer: (result) => this.#settle(batch, result.value() === true),
      onFail: (_error, cause) => {
        this.#hasLost ||= cause !== 'refused' && batch.bytes > 0;
        this.#settle(batch, false);
      },
    });
  }

  /**
   * Delivers a confirmed batch locally, and drops any other. The same outage has made the subscriptions stale, so
   * subscribers get a gap.
   */
  #settle({ bytes, events, excepted, waiters }: PublishBatch, isSent: boolean): void {
    const event = new MessageReader(events.bytes);
    for (const except of isSent ? excepted : []) this.#deliver(event.moveTo(event.end), except);
    for (const done of waiters) done(isSent);
    this.#unconfirmed.remove(bytes);
  }
}
