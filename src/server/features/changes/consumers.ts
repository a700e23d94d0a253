import { MillraceError } from '../../../protocol/errors.ts';
import { isFields } from '../../../protocol/immutable.ts';
import type { ChangeAdapter } from './adapter.ts';
import { TAKEOVER_MS } from './consumer-lease.ts';
import type { ConsumerStore, StoredConsumer } from './consumer-store.ts';

/** How many consumers' lags are read at a time. */
const READS_AT_ONCE = 16;

/** A consumer of a change feed. */
export interface ConsumerInfo {
  readonly name: string;
  readonly selector: string;
  /** All changes up to here have been handled. */
  readonly position: string;
  /** How many changes follow `position` in the topics that the selector covers, or `null` if they are no longer kept. */
  readonly lag: number | null;
  /** Whether a client is being fed. */
  readonly isActive: boolean;
  /** When a client was last being fed, in milliseconds since 1970. */
  readonly activeAt: number;
}

/** The consumers as an operator sees them. */
export class Consumers {
  readonly #store: ConsumerStore;
  readonly #adapter: ChangeAdapter;

  constructor(store: ConsumerStore, adapter: ChangeAdapter) {
    this.#store = store;
    this.#adapter = adapter;
  }

  /** By name, and then by selector. */
  async list(): Promise<ConsumerInfo[]> {
    const stored = await this.#store.all();
    const infos: ConsumerInfo[] = [];
    while (stored.length > 0) {
      infos.push(...(await Promise.all(stored.splice(0, READS_AT_ONCE).map((each) => this.#describe(each)))));
    }
    return infos.sort((a, b) => a.name.localeCompare(b.name, 'en') || a.selector.localeCompare(b.selector, 'en'));
  }

  /** Removes the consumers with this name, or only that of the option `selector`. Resolves to whether there was one. */
  async remove(name: unknown, options: unknown): Promise<boolean> {
    const { selector, ...others } = isFields(options) ? options : { selector: null };
    if (
      typeof name !== 'string' ||
      !['undefined', 'string'].includes(typeof selector) ||
      Object.keys(others).length > 0
    ) {
      throw new MillraceError('INVALID_OPTION', "removeConsumer takes a consumer's name, and optionally { selector }");
    }
    const all = await this.#store.all();
    const chosen = all.filter((each) => each.name === name && each.selector === (selector ?? each.selector));
    for (const consumer of chosen) await this.#store.delete(consumer);
    return chosen.length > 0;
  }

  async #describe({ name, selector, position, lease, time }: StoredConsumer): Promise<ConsumerInfo> {
    const isActive = typeof lease === 'string' && Date.now() - time < TAKEOVER_MS;
    const lag = await this.#adapter.read({ selector, from: position, isResumed: isActive, limit: 0, bytes: 0 }).then(
      (page) => page.lag,
      (error: MillraceError) => (error.code === 'UNAVAILABLE' ? Promise.reject(error) : null),
    );
    return { name, selector, position, lag, isActive, activeAt: time };
  }
}
