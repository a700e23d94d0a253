import { invalidValue } from './errors.ts';

const MAX_REASON_LENGTH = 200;
/** Marks the class in every copy of this module. Its name would not do, since other libraries have errors of that name. */
const BRAND = Symbol.for('millrace.ProviderError');

export interface ProviderErrorOptions {
  /** A word that callers can compare, such as `'SOLD_OUT'`. At most 200 characters. */
  readonly reason?: string | undefined;
  /** Any value that an event could carry. */
  readonly data?: unknown;
  /** Stays with the provider. */
  readonly cause?: unknown;
}

/** What a provider throws to give its caller a `reason` and `data`. The caller's `code` is `PROVIDER_ERROR`. */
export class ProviderError extends Error {
  override readonly name: string = 'ProviderError';
  readonly reason: string | undefined;
  readonly data: unknown;

  constructor(message: string, { reason, data, cause }: ProviderErrorOptions = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.reason = reason;
    this.data = data;
    Object.defineProperty(this, BRAND, { value: true });
  }
}

export function isProviderError(thrown: unknown): thrown is ProviderError {
  return typeof thrown === 'object' && thrown !== null && BRAND in thrown;
}

/** Returns the reason as it travels, with `null` for none. Throws `INVALID_VALUE` unless it is a short string. */
export function checkReason(reason: unknown): string | null {
  if (reason == null || (typeof reason === 'string' && reason.length <= MAX_REASON_LENGTH)) return reason ?? null;
  throw invalidValue(`The reason of a ProviderError must be a string of at most ${MAX_REASON_LENGTH} characters`);
}
