import { EventMessage } from '../../protocol/events.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { checkSelector } from '../../protocol/names.ts';
import { ProviderAware } from '../listen/provider-aware.ts';
import { callSafely, checkFunction, reportIfRejected } from '../listeners.ts';
import type { NameRouter } from '../name-router.ts';
import { checkKeys } from '../options.ts';
import type { Session } from '../session.ts';

export interface EventInfo {
  readonly name: string;
  /** The id of the user who emitted it, on topics with `sender: true`. */
  readonly sender: string | undefined;
}

export type EventHandler<T> = (data: T, info: EventInfo) => unknown;

export interface SubscribeOptions {
  /** Called when the subscription is live again after a break, during which it may have missed events. */
  readonly onGap?: () => unknown;
}

export class Subscription extends ProviderAware {
  readonly #router: NameRouter<Subscription>;
  readonly #selector: string;
  readonly #handler: EventHandler<unknown>;
  readonly #options: SubscribeOptions;
  /** Whether the node has confirmed it on this connection. Events before that were sent for other subscriptions. */
  #isCovered = false;
  #hasGap = false;

  constructor(
    session: Session,
    router: NameRouter<Subscription>,
    selector: string,
    handler: EventHandler<unknown>,
    options: SubscribeOptions,
  ) {
    super(session, EventMessage.Subscribe, selector);
    this.#router = router;
    this.#selector = selector;
    this.#handler = handler;
    this.#options = options;
  }

  deliver(data: unknown, info: EventInfo): void {
    if (!this.#isCovered) return;
    const handler = this.#handler;
    try {
      reportIfRejected(handler(data, info), this.session.report);
    } catch (error) {
      this.session.report(error);
    }
  }

  override onOk(fields: MessageReader): void {
    const hasGap = this.#hasGap || this.status === 'stale';
    this.#isCovered = true;
    this.#hasGap = false;
    super.onOk(fields);
    if (hasGap) this.#reportGap();
  }

  override onMessage(message: MessageReader): void {
    if (message.type === EventMessage.Gap) return this.#reportGap();
    this.#isCovered = true;
    super.onMessage(message);
  }

  protected attach(): void {
    checkSelector(this.#selector);
    checkFunction(this.#handler, 'handler');
    checkKeys(this.#options, ['onGap']);
    if (this.#options.onGap !== undefined) checkFunction(this.#options.onGap, 'option "onGap"');
    this.#router.add(this.#selector, this);
  }

  protected detach(): void {
    this.#isCovered = false;
    this.#router.delete(this.#selector, this);
  }

  protected write(fields: MessageWriter): void {
    fields.string(this.#selector);
  }

  protected override onInterrupted(): void {
    this.#hasGap ||= this.#isCovered;
    this.#isCovered = false;
  }

  #reportGap(): void {
    if (this.#options.onGap && this.status !== 'closed') callSafely(this.session.report, this.#options.onGap);
  }
}
