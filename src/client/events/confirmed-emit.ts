import { encodeEmit, encodeKeyedEmit } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import { EmitFlag } from '../../protocol/events.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { matches } from '../../protocol/names.ts';
import { readClock } from '../../session/clock.ts';
import type { Timer } from '../../session/timers.ts';
import type { ClientSession } from '../client-session.ts';
import { OneOffRequest } from '../request.ts';

/** How many names' counters are kept. A name that has lost its counter gets a new key. */
const MAX_NAMES = 4096;

/** What a confirmed emit sends. */
export interface EmitContent {
  readonly flags: number;
  readonly data: Uint8Array;
  /** The application's own key. */
  readonly id: string | undefined;
}

/** Numbers a client's confirmed emits name by name, so that the store remembers one range for each, not every emit. */
export class EmitCounters {
  readonly #counters = new Map<string, { readonly key: string; count: number }>();
  #lastKey = 0;

  next(name: string): [key: string, number: number] {
    let counter = this.#counters.get(name);
    if (!counter) {
      if (this.#counters.size >= MAX_NAMES) this.#counters.clear();
      this.#counters.set(name, (counter = { key: `${++this.#lastKey}`, count: 0 }));
    }
    return [counter.key, ++counter.count];
  }
}

/**
 * An emit with `confirm`. On a topic with history it has a key, by which the store recognises it, and is sent again after
 * a reconnect. Any other fails with `OUTCOME_UNKNOWN` if its connection is lost.
 */
export class ConfirmedEmit extends OneOffRequest<void> {
  readonly #name: string;
  readonly #counters: EmitCounters;
  readonly #prepare: () => EmitContent;
  #content: EmitContent | undefined;
  #key: [key: string, number: number] | undefined;
  #firstSentAt = 0;
  /** Set once the emit may have been stored without this client knowing. */
  #repeatTimer: Timer | undefined;

  /** `prepare` checks the arguments, and may throw. */
  constructor(session: ClientSession, counters: EmitCounters, name: string, prepare: () => EmitContent) {
    super(session, { topic: name, encode: (to) => this.encodeAgain(to), decode() {} });
    this.#name = name;
    this.#counters = counters;
    this.#prepare = prepare;
  }

  /** Only a node's `Welcome` says whether the emit can have a key, so one that was queued is encoded when it leaves. */
  encodeAgain(to: MessageWriter): MessageWriter {
    const { flags, data, id } = (this.#content ??= this.#prepare());
    if (!this.#isKeyed()) return encodeEmit(to, this.id, flags, this.#name, data);
    const age = this.#key ? Math.max(1, Math.ceil(readClock() - this.#firstSentAt)) : 0;
    if (!this.#key) this.#firstSentAt = readClock();
    const [key, number] = (this.#key ??= id === undefined ? this.#counters.next(this.#name) : [id, 1]);
    const scope = id === undefined ? EmitFlag.ClientKey : 0;
    return encodeKeyedEmit(to, this.id, flags | scope, this.#name, key, number, age, data);
  }

  override onLost(): void {
    if (!this.#key) return super.onLost();
    const { welcome, settings } = this.session;
    const leftMs = Math.min(settings.offlineMs, this.#firstSentAt + (welcome!.history?.repeatMs ?? 0) - readClock());
    const message = 'No connection came in time to send it again (offlineMs, limits.repeatMs)';
    this.#repeatTimer = setTimeout(() => this.onFail(new MillraceError('TIMEOUT', message)), leftMs);
  }

  onOpen(): void {
    if (this.#repeatTimer === undefined) return;
    clearTimeout(this.#repeatTimer);
    const { outgoing } = this.session;
    try {
      if (!this.#isKeyed()) throw new Error('This node cannot recognise an event that is sent again');
      outgoing.sendNow(this.encodeAgain(outgoing.writer), this.#name);
    } catch (error) {
      this.onRefused(error);
    }
  }

  /** Whatever keeps a repeat from being confirmed says nothing of the first sending. */
  override onRefused(cause: unknown): void {
    if (this.#repeatTimer === undefined) return super.onRefused(cause);
    const message = `The event may or may not have been stored before a connection ended. ${(cause as Error).message}`;
    super.onRefused(new MillraceError('OUTCOME_UNKNOWN', message, { cause }));
  }

  protected override finish(): void {
    clearTimeout(this.#repeatTimer);
    super.finish();
  }

  #isKeyed(): boolean {
    const { outgoing, welcome } = this.session;
    return outgoing.isOnline && !!welcome!.history?.selectors.find(([selector]) => matches(selector, this.#name))?.[1];
  }
}
