import { MillraceError } from '../../../../protocol/errors.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import { INTEREST_LUA } from '../../../adapters/redis/interests.ts';
import type { Parts, ScriptPart } from '../../../adapters/redis/parts.ts';
import { defineScript } from '../../../adapters/redis/scripts.ts';
import { historyShardOf } from '../../../adapters/shards.ts';
import type { Config } from '../../../config/config.ts';
import type { Topics } from '../../../config/topics.ts';
import type { NewEvent } from '../adapter.ts';
import { mayBeForgotten, unknownEmit } from '../emit-key.ts';
import { takeBatch } from '../stored-event.ts';
import { APPEND_EVENTS_LUA, epochParts, eventParts, HISTORY_LUA, historyKeysOf, logKeyOf } from './scripts.ts';

const APPEND = defineScript(new URL('append.lua', import.meta.url), {
  prelude: [...HISTORY_LUA, INTEREST_LUA, APPEND_EVENTS_LUA],
});

/** How much longer than `outageMs` Redis remembers the number of a node's last batch. */
const REMEMBER_MS = 600_000;

interface AppendBatch {
  readonly number: number;
  readonly events: readonly NewEvent[];
  /**
   * The Redis process that the batch was first sent to, or `undefined` once that process is known to have lost data.
   */
  server: string | undefined;
}

/**
 * Sends a node's events to one group, one numbered batch at a time. A batch holds the events that were appended while the
 * previous one was in flight. If an answer is lost the batch is sent again, and Redis recognises it by its number.
 */
export class HistoryAppender {
  readonly #bus: Bus;
  readonly #topics: Topics;
  readonly #rememberMs: number;
  readonly #repeatMs: number;
  readonly #isImport: boolean;
  readonly #queue: NewEvent[] = [];
  /** Sent at least once, and not answered. */
  #batch: AppendBatch | undefined;
  #lastNumber = 0;
  /** The Redis process, and when this node last found that Redis may have lost data, by `performance.now`. */
  #server: string | undefined;
  #intactSince = -Infinity;
  #isSending = false;
  #hasOutageTimedOut = false;
  #outageTimer: NodeJS.Timeout | undefined;
  #onIdle: (() => void) | undefined;

  /** Once Redis has been unreachable for `outageMs`, events fail instead of waiting for it. */
  constructor(bus: Bus, { limits: { outageMs, repeatMs }, topics }: Config, isImport: boolean) {
    this.#topics = topics;
    this.#bus = bus;
    this.#isImport = isImport;
    this.#repeatMs = repeatMs;
    this.#rememberMs = outageMs + REMEMBER_MS;
    const onDown = (): void => {
      this.#outageTimer = setTimeout(() => {
        this.#hasOutageTimedOut = true;
        this.#sendSoon();
      }, outageMs).unref();
    };
    bus.listen({
      onUp: (isNewLease) => {
        clearTimeout(this.#outageTimer);
        this.#hasOutageTimedOut = false;
        if (this.#server && (isNewLease || this.#server !== bus.server)) this.#intactSince = performance.now();
        this.#server = bus.server;
        if (isNewLease && this.#batch) this.#batch.server = undefined;
        this.#sendSoon();
      },
      onDown,
    });
    // A node may start while the group's slot is moving.
    onDown();
  }

  append(event: NewEvent): void {
    this.#queue.push(event);
    this.#sendSoon();
  }

  /** Resolves once all appended events are stored. If Redis is unreachable, they fail at once. */
  close(): Promise<void> {
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      this.#sendSoon();
    });
  }

  #sendSoon(): void {
    if (this.#isSending) return;
    this.#isSending = true;
    // Deferred, so that the events of one loop turn share a batch.
    queueMicrotask(() => this.#sendNext());
  }

  #sendNext(): void {
    const bus = this.#bus;
    if (bus.isUp && this.#batch) return this.#send(this.#batch, false);
    if (bus.isUp && this.#queue.length > 0) {
      this.#batch = { number: ++this.#lastNumber, events: takeBatch(this.#queue), server: bus.server };
      return this.#send(this.#batch, true);
    }

    this.#isSending = false;
    if (this.#hasOutageTimedOut || this.#onIdle) {
      this.#settle(inDoubt());
      const error = new MillraceError(
        'UNAVAILABLE',
        'The event was not stored, because Redis is away (limits.outageMs)',
      );
      for (const event of this.#queue.splice(0)) event.listener.onStored(event, error);
    }
    this.#onIdle?.();
  }

  #send({ number, events, server }: AppendBatch, isFirstTry: boolean): void {
    const [bus, topics] = [this.#bus, this.#topics];
    // A Redis that has lost data may have published the batch and have no record of it. Storing it again could deliver
    // it twice, so the script gets no events, and only checks whether the batch is stored.
    const wanted = server === this.#bus.server ? events : [];
    const input = [...epochParts(this.#bus), number, this.#rememberMs, this.#repeatMs, this.#isImport];
    const keys = new Set(bus.keys('links', `history:batch:${bus.node}`).concat(historyKeysOf(bus, wanted, topics)));
    for (const event of wanted) {
      const { name, emitKey } = event;
      input.push(...this.#keyParts(event), ...eventParts(event, topics));
      if (emitKey) keys.add(logKeyOf(bus, historyShardOf(name, topics), `emitted:${emitKey.key}`));
    }
    bus.run(APPEND, [...keys], input, (parts, mayHaveRun) => {
      if (!mayHaveRun && isFirstTry) {
        this.#queue.unshift(...events);
        this.#batch = undefined;
      }
      if (parts) {
        const error = this.#failureIn(parts);
        this.#settle(error, error ? [] : parts.text().split(' ').slice(1).map(Number));
      }
      this.#sendNext();
    });
  }

  #keyParts({ emitKey }: NewEvent): ScriptPart[] {
    if (!emitKey) return [''];
    return [emitKey.key, emitKey.number, mayBeForgotten(emitKey, this.#repeatMs, this.#intactSince)];
  }

  #failureIn(parts: Parts): MillraceError | undefined {
    const outcome = parts.text();
    if (outcome === 'absent') return inDoubt();
    this.#bus.refusesWrites = outcome === 'refused';
    if (outcome === 'stored') return undefined;
    return new MillraceError('UNAVAILABLE', `Redis refuses writes: ${parts.text()}`);
  }

  /** `unknown` has the places of the events that were sent before, and whose outcome Redis cannot tell. */
  #settle(error: MillraceError | undefined, unknown: readonly number[] = []): void {
    const events = this.#batch?.events ?? [];
    this.#batch = undefined;
    for (const [place, event] of events.entries()) {
      event.listener.onStored(event, unknown.includes(place) ? unknownEmit() : error);
    }
  }
}

function inDoubt(): MillraceError {
  return new MillraceError('OUTCOME_UNKNOWN', 'Redis was lost, so the event may or may not have been delivered');
}
