import { EventMessage } from '../../protocol/events.ts';
import { Member } from '../connection/audiences.ts';
import { compose } from '../connection/compose.ts';

/** One client's subscription to events. The events themselves never pass through it. */
export class Subscription extends Member {
  onLive(): void {
    this.connection.ok(this.id);
  }

  onGap(): void {
    this.connection.send(compose(EventMessage.Gap).uint(this.id).end().span());
  }
}
