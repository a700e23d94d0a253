// Parses a request's path, query and body. Bad input throws a `MillraceError`.

import { isUtf8 } from 'node:buffer';
import { MillraceError, quote, withTopic } from '../../../protocol/errors.ts';
import type { Limits } from '../../config/limits.ts';
import { JsonReader } from '../../json/json-reader.ts';
import { fromJson, fromPlainJson } from '../../json/json-values.ts';
import type { Work } from '../../support/slices.ts';
import type { RequestHead } from '../request.ts';

/** Percent-decodes a part of a path. */
export function unescapePath(part: string): string {
  const text = percentDecoded(part);
  if (text !== undefined) return text;
  throw new MillraceError('INVALID_NAME', `The path ${quote(part)} is not percent-encoded UTF-8`);
}

/** Parses the query. Throws on bad encoding, which `URLSearchParams` alone would silently replace. */
export function queryOf({ url }: RequestHead): URLSearchParams {
  const start = url.indexOf('?');
  const query = start < 0 ? '' : url.slice(start);
  if (percentDecoded(query) !== undefined) return new URLSearchParams(query);
  // The error does not quote the query, which may hold a token.
  throw new MillraceError('INVALID_OPTION', 'The query is not percent-encoded UTF-8');
}

function percentDecoded(part: string): string | undefined {
  try {
    if (/[^!-~]/.test(part)) return undefined;
    return part.includes('%') ? decodeURIComponent(part) : part;
  } catch {
    return undefined;
  }
}

/** Reads an optional parameter that must be a whole number from `min` to `max`. */
export function countParameter(
  query: URLSearchParams,
  name: string,
  min: number,
  max = 999_999_999,
): number | undefined {
  const text = query.get(name);
  if (text === null) return undefined;
  if (/^\d+$/.test(text) && Number(text) >= min && Number(text) <= max) return Number(text);
  throw new MillraceError('INVALID_OPTION', `The parameter "${name}" must be a whole number, from ${min} to ${max}`);
}

/** A body as MessagePack. */
export interface ParsedValue {
  readonly value: Uint8Array;
  /** If true, decoding and encoding the value gives the same bytes. */
  readonly isCanonical: boolean;
}

/** Parses a body that is a value for `name`. Returns `undefined` for an empty body. */
export function* parseValue(body: Buffer, name: string, limits: Limits): Work<ParsedValue | undefined> {
  if (body.length === 0) return undefined;
  try {
    const json = yield* readerOf(body, limits).value();
    const plain = fromPlainJson(json, limits);
    return { value: plain ?? fromJson(json, limits), isCanonical: plain !== undefined };
  } catch (error) {
    throw withTopic(name, error);
  }
}

/** What a body that is a list of objects has to be. */
export interface ListFormat<T> {
  /** The error messages for a body that is no list, and for one with more than `limits.operations` items. */
  readonly notList: string;
  tooLong(limit: number): string;
  parseItem(item: unknown, index: number, limits: Limits): T;
}

export function* parseList<T>(body: Buffer, format: ListFormat<T>, limits: Limits): Work<T[]> {
  const items: T[] = [];
  const onItem = (item: unknown): void => {
    if (items.length === limits.operations) throw new MillraceError('LIMIT_EXCEEDED', format.tooLong(items.length));
    items.push(format.parseItem(item, items.length, limits));
  };
  if (body.length > 0 && (yield* readerOf(body, limits).list('objects', onItem))) return items;
  throw new MillraceError('INVALID_VALUE', format.notList);
}

function readerOf(body: Buffer, limits: Limits): JsonReader {
  if (!isUtf8(body)) throw new MillraceError('INVALID_VALUE', 'The body is not UTF-8');
  return new JsonReader(body, limits, notJson);
}

function notJson(problem: string): MillraceError {
  return new MillraceError('INVALID_VALUE', `The body is not JSON: ${quote(problem)}`);
}
