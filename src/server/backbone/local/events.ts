import type { Span } from '../../../protocol/message-reader.ts';
import type { EventBackbone, EventSink, EventTopic, Publisher } from '../events.ts';
import type { Follower } from '../feed.ts';
import { followLocally } from './feed.ts';

export class LocalEvents implements EventBackbone {
  #sink!: EventSink;

  deliverTo(sink: EventSink): void {
    this.#sink = sink;
  }

  follow(_selector: string, follower: Follower): () => void {
    return followLocally(follower);
  }

  publish(topic: EventTopic, event: Span, publisher: Publisher, echo: boolean): void {
    this.#sink.deliver(topic.name, event, echo ? undefined : publisher);
  }
}
