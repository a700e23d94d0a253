import { MillraceError } from '../protocol/errors.ts';
import type { ErrorReporter } from './deferred.ts';

/** The application's callbacks for one event. A callback that throws is reported, and does not stop the others. */
export class Listeners<Args extends unknown[]> {
  // Entries and not the functions themselves, so that one function can be added twice.
  readonly #entries = new Set<{ listener: (...args: Args) => unknown }>();
  readonly #report: ErrorReporter;

  constructor(report: ErrorReporter) {
    this.#report = report;
  }

  get isEmpty(): boolean {
    return this.#entries.size === 0;
  }

  /** Returns a function that removes the listener. */
  add(listener: (...args: Args) => unknown): () => void {
    checkFunction(listener, 'listener');
    const entry = { listener };
    this.#entries.add(entry);
    return () => void this.#entries.delete(entry);
  }

  call(...args: Args): void {
    for (const entry of Array.from(this.#entries)) {
      if (this.#entries.has(entry)) callSafely(this.#report, entry.listener, ...args);
    }
  }
}

export function checkFunction(value: unknown, role: string): void {
  if (typeof value !== 'function') throw new MillraceError('INVALID_OPTION', `The ${role} must be a function`);
}

/** Reports the failure of an application's callback that turned out to be async. */
export function reportIfRejected(result: unknown, report: ErrorReporter): void {
  // Not `instanceof`, which misses a promise from another realm.
  if ((result as Promise<unknown> | undefined)?.[Symbol.toStringTag] === 'Promise')
    (result as Promise<unknown>).catch(report);
}

/** Calls an application's callback, whose failure must not disturb the caller. */
export function callSafely<Args extends unknown[]>(
  report: ErrorReporter,
  callback: (...args: Args) => unknown,
  ...args: Args
) {
  try {
    reportIfRejected(callback(...args), report);
  } catch (error) {
    report(error);
  }
}
