import { MillraceError, type ErrorCode, type ErrorDetails } from '../../protocol/errors.ts';
import type { JsonText } from '../json/json-writer.ts';
import type { Reply } from './request.ts';

const STATUSES: Readonly<Record<ErrorCode, number>> = {
  INVALID_MESSAGE: 400,
  INVALID_NAME: 400,
  INVALID_OPTION: 400,
  INVALID_VALUE: 400,
  PROTOCOL_ERROR: 400,
  ABORTED: 400,
  CROSS_PARTITION: 400,
  UNAUTHENTICATED: 401,
  DENIED: 403,
  NOT_FOUND: 404,
  CONFLICT: 409,
  POSITION_LOST: 410,
  LIMIT_EXCEEDED: 413,
  INTERNAL: 500,
  UNKNOWN_MESSAGE: 501,
  OUTCOME_UNKNOWN: 502,
  PROVIDER_ERROR: 502,
  PROVIDER_LOST: 502,
  CLOSED: 503,
  NO_PROVIDER: 503,
  SLOW_READER: 503,
  UNAVAILABLE: 503,
  TIMEOUT: 504,
};

export const NO_CONTENT: Reply = { status: 204, headers: {} };

/** An error for which HTTP has a more exact status than the usual one of its code. */
export class HttpError extends MillraceError {
  readonly status: number;
  readonly headers: Reply['headers'] | undefined;

  constructor(status: number, code: ErrorCode, message: string, details: ErrorDetails & Partial<Reply> = {}) {
    super(code, message, details);
    this.status = status;
    this.headers = details.headers;
  }
}

export function textReply(status: number, text: string): Reply {
  const headers = { 'content-type': 'text/plain; charset=utf-8', 'cache-control': 'no-store' };
  return { status, headers, body: `${text}\n` };
}

export function jsonReply(status: number, json: JsonText, headers?: Reply['headers']): Reply {
  const body = typeof json === 'string' ? `${json}\n` : Buffer.concat([json, Buffer.from('\n')]);
  return {
    status,
    headers: {
      'content-type': 'application/json',
      'cache-control': 'no-store',
      'x-content-type-options': 'nosniff',
      ...headers,
    },
    body,
  };
}

/** `data` is the JSON of a `ProviderError`'s data. */
export function errorReply(error: MillraceError, data?: JsonText): Reply {
  const { code, message, topic, reason } = error;
  let json: JsonText = JSON.stringify({ error: { code, message, topic, reason } });
  if (data) json = Buffer.concat([`${json.slice(0, -2)},"data":`, data, '}}'].map((part) => Buffer.from(part)));
  if (error instanceof HttpError) return jsonReply(error.status, json, error.headers);
  return jsonReply(STATUSES[code], json, code === 'UNAUTHENTICATED' ? { 'www-authenticate': 'Bearer' } : undefined);
}
