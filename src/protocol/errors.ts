/** Why something failed. Codes are stable; later releases may add more. */
export type ErrorCode =
  | 'ABORTED'
  | 'CLOSED'
  | 'CONFLICT'
  | 'CROSS_PARTITION'
  | 'DENIED'
  | 'INTERNAL'
  | 'INVALID_MESSAGE'
  | 'INVALID_NAME'
  | 'INVALID_OPTION'
  | 'INVALID_VALUE'
  | 'LIMIT_EXCEEDED'
  | 'NO_PROVIDER'
  | 'NOT_FOUND'
  | 'OUTCOME_UNKNOWN'
  | 'POSITION_LOST'
  | 'PROTOCOL_ERROR'
  | 'PROVIDER_ERROR'
  | 'PROVIDER_LOST'
  | 'SLOW_READER'
  | 'TIMEOUT'
  | 'UNAUTHENTICATED'
  | 'UNAVAILABLE'
  | 'UNKNOWN_MESSAGE';

export interface ErrorDetails {
  readonly topic?: string | undefined;
  readonly cause?: unknown;
  readonly reason?: string | undefined;
  readonly data?: unknown;
}

/** The error of every Millrace operation, on either side of the wire. */
export class MillraceError extends Error {
  override readonly name = 'MillraceError';
  readonly code: ErrorCode;
  /** The name or selector concerned, if there is one. */
  readonly topic: string | undefined;
  /** With `PROVIDER_ERROR`, what the provider gave its `ProviderError`. */
  declare readonly reason?: string;
  declare readonly data?: unknown;

  constructor(code: ErrorCode, message: string, details: ErrorDetails = {}) {
    super(message, details.cause === undefined ? undefined : { cause: details.cause });
    this.code = code;
    this.topic = details.topic;
    if (details.reason !== undefined) this.reason = details.reason;
    if (details.data !== undefined) this.data = details.data;
  }
}

/** A provider's `ProviderError` on its way to the caller. Nodes pass its data on without decoding it. */
export class RelayedError extends MillraceError {
  readonly encodedData: Uint8Array | undefined;

  constructor({ code, message, topic, reason, data }: Failure) {
    super(code, message, { topic, reason: reason ?? undefined });
    this.encodedData = data && new Uint8Array(data);
  }
}

/** The fields of a `Fail`. */
export interface Failure {
  readonly code: ErrorCode;
  readonly message: string;
  readonly topic?: string | undefined;
  readonly reason?: string | null | undefined;
  readonly data?: Uint8Array | undefined;
}

/** Returns `error` with `topic` filled in, if it is a `MillraceError` that has none. */
export function withTopic(topic: string | undefined, error: unknown): unknown {
  if (topic === undefined || !(error instanceof MillraceError) || error.topic !== undefined) return error;
  return new MillraceError(error.code, error.message, { topic, cause: error.cause });
}

/** The text of anything that was thrown. */
export function messageOf(thrown: unknown): string {
  return thrown instanceof Error ? thrown.message : String(thrown);
}

/** Users' text for an error message: escaped, and cut to a length that suits a log line. */
export function quote(text: string): string {
  const json = JSON.stringify(text.length > 80 ? `${text.slice(0, 80)}…` : text);
  // JSON leaves the upper control characters as they are, and terminals obey them.
  return json.replaceAll(/\p{Cc}/gu, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}

/** How much of a provider's error message reaches the caller, in UTF-16 units. */
export const MAX_PROVIDER_ERROR_LENGTH = 2000;

/** The error that the fields of a `Fail` stand for. */
export function errorOf(failure: Failure): MillraceError {
  const { code, message, topic, reason, data } = failure;
  return reason == null && !data ? new MillraceError(code, message, { topic }) : new RelayedError(failure);
}

/** The optional fields `reason` and `data` with which `error` travels. */
export function detailsOf(error: MillraceError): [reason?: string | null, data?: Uint8Array] {
  return error instanceof RelayedError ? [error.reason ?? null, error.encodedData] : [];
}

export function invalidValue(message: string): MillraceError {
  return new MillraceError('INVALID_VALUE', message);
}
