// Checks a query as a client sent it, and decides which indexes answer it.

import { MillraceError, quote } from '../../../protocol/errors.ts';
import {
  invalidQuery,
  isPlainObject,
  isRange,
  keyOfConditions,
  keyOfPath,
  parseFilter,
  parsePath,
  type Condition,
  type RangeCondition,
} from '../../../protocol/filter.ts';
import { isList } from '../../../protocol/immutable.ts';
import type { Steps } from '../../../protocol/paths.ts';
import { QUERY_OPTIONS } from '../../../protocol/query.ts';
import { checkEveryMs } from '../../../protocol/records.ts';
import { decodeValue, type Value } from '../../../protocol/values.ts';
import type { Limits } from '../../config/limits.ts';

const MAX_QUERY_BYTES = 64 * 1024;
const MAX_SORT_FIELDS = 8;
const MAX_SELECTED_PATHS = 100;
const DEFAULT_LIMIT = 100;

export interface SortField {
  readonly path: Steps;
  readonly isDescending: boolean;
}

export interface Equality {
  readonly path: Steps;
  readonly operand: Value;
}

export interface ParsedQuery {
  readonly conditions: readonly Condition[];
  readonly order: readonly SortField[];
  readonly offset: number;
  readonly limit: number;
  readonly select: readonly Steps[] | undefined;
  readonly everyMs: number;
  /** Its size on the wire. */
  readonly bytes: number;
}

export interface Plan extends Omit<ParsedQuery, 'conditions'> {
  readonly selector: string;
  /** The same for all queries that have the same rows, and can be sent the same messages. */
  readonly key: string;
  /** One for each path, in a fixed order. They choose the index. */
  readonly equalities: readonly Equality[];
  /** The other conditions. */
  readonly remainder: readonly Condition[];
  /** Set if there are other conditions, and all are ranges of this path. */
  readonly rangePath: Steps | undefined;
}

/** Throws `INVALID_OPTION` or `LIMIT_EXCEEDED`. */
export function parseQuery(encoded: Uint8Array, { queryRows }: Limits): ParsedQuery {
  if (encoded.length > MAX_QUERY_BYTES) throw tooLarge(`A query can take ${MAX_QUERY_BYTES} bytes: shorten its filter`);
  const query = decodeValue(encoded);
  if (!isPlainObject(query)) throw invalidQuery('A query must be an object, such as { limit: 10 }');
  for (const key of Object.keys(query)) {
    if (QUERY_OPTIONS.includes(key)) continue;
    throw invalidQuery(`The option ${quote(key)} is unknown: use ${QUERY_OPTIONS.join(', ')}`);
  }
  const limit = parseCount(query.limit ?? Math.min(DEFAULT_LIMIT, queryRows), 'limit');
  if (limit > queryRows) {
    throw tooLarge(`A query can have ${queryRows} rows (limits.queryRows): lower its limit, and page with offset`);
  }
  const everyMs = checkEveryMs(query.everyMs ?? 0);
  return {
    conditions: parseFilter(query.where ?? {}),
    order: parseOrder(query.orderBy ?? []),
    offset: parseCount(query.offset ?? 0, 'offset'),
    limit,
    select: query.select == null ? undefined : parseSelect(query.select),
    everyMs,
    bytes: encoded.length,
  };
}

/** `restriction` is what the rules require of the user's rows. */
export function planOf(selector: string, query: ParsedQuery, restriction: readonly Condition[]): Plan {
  const { offset, limit, select, everyMs, bytes } = query;
  const conditions = new Map([...restriction, ...query.conditions].map((each) => [keyOfConditions([each]), each]));
  const conditionKeys = [...conditions.keys()].sort();
  const equalities = new Map<string, Equality>();
  const remainder: Condition[] = [];
  for (const condition of conditionKeys.map((key) => conditions.get(key)!)) {
    if (condition.op !== '$eq' || equalities.has(keyOfPath(condition.path))) remainder.push(condition);
    else equalities.set(keyOfPath(condition.path), condition);
  }

  // A field that is equal in all rows, or has been sorted by already, decides nothing.
  const decided = new Set(equalities.keys());
  const order = query.order.filter(({ path }) => !decided.has(keyOfPath(path)) && decided.add(keyOfPath(path)));
  const isOneRange =
    remainder.every(isRange) && new Set(remainder.map(({ path }: RangeCondition) => keyOfPath(path))).size === 1;
  return {
    selector,
    key: [selector, conditionKeys, keyOfOrder(order), offset, limit, keyOfSelect(select), everyMs].join('\n'),
    equalities: [...equalities.values()],
    remainder,
    rangePath: isOneRange ? remainder[0]!.path : undefined,
    order,
    offset,
    limit,
    select,
    everyMs,
    bytes,
  };
}

export function keyOfOrder(order: readonly SortField[]): string {
  return order.map(({ path, isDescending }) => (isDescending ? '-' : '+') + keyOfPath(path)).join();
}

export function keyOfSelect(select: readonly Steps[] | undefined): string {
  return select?.map(keyOfPath).sort().join() ?? 'all';
}

function parseCount(count: unknown, option: string): number {
  if (Number.isSafeInteger(count) && (count as number) >= 0) return count as number;
  throw invalidQuery(`The option "${option}" must be a whole number, 0 or more`);
}

function parseOrder(orderBy: unknown): SortField[] {
  const invalid = () =>
    invalidQuery('The option "orderBy" must be a list such as [["price", "desc"], ["time", "asc"]]');
  // The check of the second item catches a lone pair, which would otherwise sort by a field called "desc".
  if (!isList(orderBy) || orderBy[1] === 'asc' || orderBy[1] === 'desc') throw invalid();
  if (orderBy.length > MAX_SORT_FIELDS) throw tooLarge(`The option "orderBy" can have ${MAX_SORT_FIELDS} fields`);
  return orderBy.map((field) => {
    if (typeof field === 'string') return { path: parsePath(field), isDescending: false };
    if (!isList(field) || field.length !== 2 || (field[1] !== 'asc' && field[1] !== 'desc')) throw invalid();
    return { path: parsePath(field[0]), isDescending: field[1] === 'desc' };
  });
}

function parseSelect(select: unknown): Steps[] {
  if (!isList(select)) throw invalidQuery('The option "select" must be a list of paths, such as ["price.bid"]');
  if (select.length > MAX_SELECTED_PATHS) throw tooLarge(`The option "select" can have ${MAX_SELECTED_PATHS} paths`);
  return select.map(parsePath);
}

function tooLarge(message: string): MillraceError {
  return new MillraceError('LIMIT_EXCEEDED', message);
}
