import { MessageType } from '../../protocol/codec.generated.ts';
import type { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkEveryMs } from '../../protocol/records.ts';
import { Throttle } from '../../protocol/throttle.ts';
import { BaseSubscriberHandle } from '../listen/subscriber-handle.ts';
import type { Replicas } from './replicas.ts';

export interface ThrottleOptions {
  /**
   * Get each record at most once in this many milliseconds, up to 60,000: its first change at once, and its latest
   * always. The client's own writes show at once.
   */
  readonly everyMs?: number;
}

/** What opens and watches share: they may be throttled, are stale while the client lags, and catch up together. */
export abstract class BaseRecordHandle extends BaseSubscriberHandle {
  protected readonly replicas: Replicas;
  /** By record name. It is set only if there is an `everyMs`. */
  protected throttle: Throttle<string> | undefined;
  /** Whether the node has called the handle stale, or has been lost, since its last `Ok`. */
  #isInterrupted = false;
  /** Whether the node has said that some of the records have `conflate: false`. */
  protected isUnconflated = false;

  constructor(replicas: Replicas, topic: string) {
    super(replicas.session, topic);
    this.replicas = replicas;
  }

  /** Makes the handle ready and stale, once the offline store has given it something to show. */
  showStored(): void {
    this.#isInterrupted = true;
    this.onServed(undefined!);
    this.setStale();
  }

  protected override register(): void {
    this.session.offline?.onHandle(this);
    super.register();
  }

  /** The handle turns live only once the application has been shown what came before the `Ok`. */
  override onOk(result: MessageReader): void {
    const { notifier } = this.replicas;
    this.#isInterrupted = false;
    notifier.stopWaitingFor(this);
    if (!notifier.defersLoads) return this.onServed(result);
    notifier.defer(() => {
      if (this.status !== 'closed') this.onServed(result);
      if (this.#isInterrupted) super.setStale();
    });
  }

  override onMessage(message: MessageReader): void {
    this.isUnconflated ||= message.type === MessageType.Unconflated;
    super.onMessage(message);
  }

  override onFail(error: MillraceError): void {
    super.onFail(error);
    this.replicas.notifier.stopWaitingFor(this);
  }

  protected override get isBehind(): boolean {
    return this.#isInterrupted || this.replicas.lag.isBehind || this.replicas.notifier.showsPartOfGroup;
  }

  /** Whether the application is to be spared a state that a later one has replaced. */
  protected get isConflating(): boolean {
    return !this.isUnconflated && this.replicas.handlerLag.isConflating;
  }

  protected onServed(result: MessageReader): void {
    if (!this.#isInterrupted) this.session.offline?.onAnswer(this);
    super.onOk(result);
  }

  protected override setStale(): void {
    this.#isInterrupted = true;
    if (this.status === 'live' || this.status === 'stale') this.replicas.notifier.waitFor(this);
    super.setStale();
  }

  protected detach(): void {
    this.session.offline?.onHandleEnd(this);
    this.replicas.notifier.stopWaitingFor(this);
  }

  /** Throws if `everyMs` is out of range. */
  protected setThrottle({ everyMs = 0 }: ThrottleOptions, onDue: (name: string) => void): void {
    if (checkEveryMs(everyMs) > 0) this.throttle = new Throttle(Math.ceil(everyMs), onDue);
  }
}
