import { isDeepStrictEqual } from 'node:util';
import { answer } from '../../queries/reference.js';

/**
 * What makes a query's rows and count a state that the records cannot have had, if anything does. Each write adds one
 * to both a record's `count` and its version.
 */
export function flawOf({ query, rows, count }) {
  const { offset = 0, limit } = query;
  if (new Set(rows.map(({ name }) => name)).size < rows.length) return 'a row is there twice';
  if (rows.length !== Math.max(0, Math.min(limit, count - offset))) return `it has ${rows.length} rows of ${count}`;
  if (rows.some(({ value, version }) => value.count !== version)) return "a row's value is not that of its version";
  const isSorted = isDeepStrictEqual(answer(rows, { ...query, offset: 0 }).rows, rows);
  return isSorted ? undefined : 'a row is out of order, or does not match';
}

/** Checks what the queries have shown, and what they show now against `stored`, which maps names to records. */
export function checkWindows(stored, views) {
  const records = [...stored].flatMap(([name, record]) => (record ? [{ name, ...record }] : []));
  return views.flatMap(({ holder, status, query, rows, count, flaws, updates }) => {
    const expected = answer(records, query);
    const isRight = status === 'live' && isDeepStrictEqual({ rows, count }, expected);
    const describe = (result) => `${result.rows.map(({ name, version }) => `${name}@${version}`)} of ${result.count}`;
    return [
      ...flaws.map((flaw) => `torn: in ${holder}, ${flaw}`),
      ...(updates > 0 ? [`unsettled: ${updates} updates of ${holder}`] : []),
      ...(isRight
        ? []
        : [`diverged: ${holder} is ${status} at ${describe({ rows, count })}, not ${describe(expected)}`]),
    ];
  });
}
