import type { MessageReader, Span } from '../../../protocol/message-reader.ts';
import type { User } from '../../../protocol/session.ts';
import type { Broker } from '../../adapters/broker.ts';
import type { TopicSettings } from '../../config/topics.ts';
import type { Wait } from '../../support/wait.ts';

export interface EventTopic {
  readonly name: string;
  readonly settings: TopicSettings;
}

/** The connection that an event came from. */
export interface Publisher {
  readonly user: User;
  readonly clientId: string;
  readonly handle: number;
}

export interface EventSink {
  /** `event` is one message as subscribers get it, valid until the call returns. */
  deliver(name: string, event: Span, except?: Publisher): void;
  /**
   * Like `deliver`, for the current message of a batch from another node. It may deliver plain events that follow as
   * well, which the batch's `next` then skips.
   */
  deliverFromBatch(name: string, batch: MessageReader): void;
}

/**
 * Carries events to every node that subscribes to them, the publishing one included. An event is delivered at most once
 * per node, and one publisher's events on a name stay in order. Any loss is reported to the broker listeners.
 */
export interface EventAdapter extends Broker {
  /** Called once, before anything else. */
  deliverTo(sink: EventSink): void;
  /** `event` is valid until the call returns. A promise means that the publisher must wait before it sends more. */
  publish(topic: EventTopic, event: Span, publisher: Publisher, echo: boolean): Wait;
  /**
   * Only on an adapter whose `publish` returns before the event has left the node. Calls `done(true)` once all events
   * so far have left, or `done(false)` if a lost connection leaves that in doubt. With `name`, it need wait only for the
   * events on that name. Callbacks for the same name, or for none, run in order, possibly at once.
   */
  whenSent?(done: (isSent: boolean) => void, name?: string): void;
  /** Reports a gap to subscribers on all other nodes, because events may have been lost on their way to this one. */
  reportLoss?(): void;
}
