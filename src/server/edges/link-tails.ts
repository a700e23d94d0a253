import { EdgeMessage } from '../../protocol/edge.ts';
import type { Position } from '../../protocol/events.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { SelectorIndex } from '../../protocol/selector-index.ts';
import { isSamePosition, type StoredEvent } from '../backbone/history.ts';
import { compose } from '../connection/compose.ts';
import type { Attachment } from '../connection/connection.ts';
import { ReadPacer } from '../connection/read-pacer.ts';
import type { EdgeLink } from './edge-link.ts';

/**
 * A link as a reader of history. It gets only the events that it follows, and still an unbroken chain of positions: a
 * stretch of a log with nothing for it is joined to the next message.
 */
export class LinkTails implements Attachment {
  readonly selectors = new SelectorIndex<object>();
  readonly pacer: ReadPacer;
  readonly #link: EdgeLink;
  /** By log. */
  readonly #passedOver = new Map<number, { readonly after: Position; readonly head: Position }>();

  constructor(link: EdgeLink) {
    this.#link = link;
    this.pacer = new ReadPacer(link.connection, () => []);
  }

  deliver(after: Position, head: Position, events: readonly StoredEvent[]): void {
    const [log] = head;
    const passed = this.#passedOver.get(log);
    const joins = passed && isSamePosition(passed.head, after);
    if (passed && !joins) this.#send(passed.after, passed.head, []);

    const start = joins ? passed.after : after;
    const wanted = events.filter(({ name }) => this.selectors.match(name).length > 0);
    if (wanted.length === 0) return void this.#passedOver.set(log, { after: start, head });
    this.#passedOver.delete(log);
    this.#send(start, head, wanted);
  }

  /** Tells the edge where the logs end. It comes before any result that holds a head. */
  flush(): void {
    if (this.#passedOver.size === 0) return;
    for (const { after, head } of this.#passedOver.values()) this.#send(after, head, []);
    this.#passedOver.clear();
  }

  onDrained(): void {
    this.pacer.onDrained();
  }

  release(): void {
    this.pacer.stop();
  }

  #send(after: Position, head: Position, events: readonly StoredEvent[]): void {
    this.#link.send(writeEvents(compose(EdgeMessage.Stored).value(after).value(head), events).end().span());
  }
}

export function writeEvents(fields: MessageWriter, events: readonly StoredEvent[]): MessageWriter {
  for (const { name, number, time, body } of events) fields.string(name).uint(number).value(time).value(body);
  return fields;
}
