// `JSON.parse` rounds a number that a 64-bit float cannot hold, and no reviver gets to see its digits. So such numbers
// are found in the text, and pass through the parser as marked strings.

import { randomUUID } from 'node:crypto';
import { invalidValue, quote, type MillraceError } from '../../protocol/errors.ts';

/** Rules out most texts in one pass: a number is at risk only with 16 whole digits or with 3 in its exponent. */
const MAY_BE_INEXACT = /(?<![\w."])\d{16}|[eE][-+]?\d{3,}\s*(?:[,\]}]|$)/;
/** In valid JSON, each string and each number. Strings are matched so that the digits inside them are passed over. */
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;
const ONE_STRING = /^\s*"/;

/** Stands for a number within parsed JSON that would have been changed. `fromJson` refuses it. */
export class InexactNumber {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }

  get error(): MillraceError {
    const remedy = /^-?\d{1,20}$/.test(this.text) ? `{"$bigint":"${this.text}"} or as a string` : 'a string';
    return invalidValue(`The number ${quote(this.text)} would become ${Number(this.text)}: write it as ${remedy}`);
  }
}

/** Like `JSON.parse`, with an `InexactNumber` for each number that `isInexact`. */
export function parseJson(json: string): unknown {
  return parseWithNumbers(json, isInexact, (text) => new InexactNumber(text));
}

/** Like `JSON.parse`, but a very long, large or small number is what `convert` makes of its text, if `isChosen`. */
export function parseWithNumbers(
  json: string,
  isChosen: (text: string) => boolean,
  convert: (text: string) => unknown,
): unknown {
  const parsed: unknown = JSON.parse(json);
  if (ONE_STRING.test(json) || !MAY_BE_INEXACT.test(json)) return parsed;
  const mark = randomUUID();
  const marked = json.replace(STRING_OR_NUMBER, (text) =>
    text[0] !== '"' && isChosen(text) ? `"${mark}${text}"` : text,
  );
  if (marked.length === json.length) return parsed;
  return JSON.parse(marked, (_key, value: unknown) =>
    typeof value === 'string' && value.startsWith(mark) ? convert(value.slice(mark.length)) : value,
  );
}

/**
 * Whether the number is an integer whose digits are not those that JavaScript prints for it, or is so large or small
 * that it becomes infinite or 0. Any other number with a fraction or an exponent is a float, and may be rounded.
 */
export function isInexact(text: string): boolean {
  const number = Number(text);
  if (!Number.isFinite(number)) return true;
  if (number === 0) return /^[^eE]*[1-9]/.test(text);
  if (Number.isSafeInteger(number) || /[.eE]/.test(text)) return false;
  const [digits] = number.toExponential().replace('.', '').split('e');
  return text !== digits!.padEnd(text.length, '0');
}
