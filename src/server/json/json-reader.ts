// Parses JSON of any size in slices. The text is cut between members into pieces of at most `SLICE_BYTES`, each of
// which goes to `JSON.parse`. A list or an object that is larger is encoded as it is read, so text that is too deep or
// too large is refused without being read to its end.

import { messageOf } from '../../protocol/errors.ts';
import { valueTooLarge } from '../../protocol/values.ts';
import type { Limits } from '../config/limits.ts';
import { errorForFlaw } from '../core/faults.ts';
import { headerBytesFor } from '../support/encoded.ts';
import { SLICE_BYTES, type Work } from '../support/slices.ts';
import { parseJson } from './json-numbers.ts';
import { EncodedJson, fromJson, listHead, mapHead } from './json-values.ts';

const QUOTE = 0x22;
const COMMA = 0x2c;
const COLON = 0x3a;
const OPEN_LIST = 0x5b;
const BACKSLASH = 0x5c;
const CLOSE_LIST = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

/** A piece ends with the member that takes it past this, since text may hold a list in every other byte. */
const PIECE_BYTES = SLICE_BYTES / 4;
/** Encoding a map's members one by one is slow, so that work yields more often than parsing does. */
const ENCODE_BYTES = 2048;

/**
 * Reads one text, which must be UTF-8. What it returns is as from `JSON.parse`, except that a large list or object is an
 * `EncodedJson`, and a number that would be changed is an `InexactNumber`.
 */
export class JsonReader {
  readonly #text: Buffer;
  readonly #limits: Limits;
  readonly #notJson: (problem: string) => Error;
  readonly #maxBytes: number;
  #at = 0;

  /** `notJson` makes the error for bad syntax. `maxBytes` bounds each value as MessagePack. */
  constructor(text: Buffer, limits: Limits, notJson: (problem: string) => Error, maxBytes = limits.valueBytes) {
    this.#text = text;
    this.#limits = limits;
    this.#notJson = notJson;
    this.#maxBytes = maxBytes;
  }

  /** Reads a text that is one value. */
  *value(): Work<unknown> {
    if (this.#text.length <= SLICE_BYTES) return this.#parse(this.#text.toString());
    const value = yield* this.#value(0);
    this.#expectEnd();
    return value;
  }

  /**
   * Reads a text that is a list, and passes on each item. Returns false if it is something else. Items are values, or
   * with `'objects'` they are objects whose members are values.
   */
  *list(items: 'values' | 'objects', onItem: (item: unknown) => void): Work<boolean> {
    if (this.#text.length <= SLICE_BYTES) {
      const list = this.#parse(this.#text.toString());
      if (Array.isArray(list)) for (const item of list) onItem(item);
      return Array.isArray(list);
    }
    if (this.#peek() !== OPEN_LIST) return false;
    yield* this.#items(
      () => (items === 'objects' && this.#peek() === OPEN_OBJECT ? this.#objectOfValues() : this.#value(0)),
      (run) => run.forEach((item) => onItem(item)),
    );
    this.#expectEnd();
    return true;
  }

  /** `depth` counts the lists and objects around the value. */
  *#value(depth: number): Work<unknown> {
    const first = this.#peek();
    if (first !== OPEN_LIST && first !== OPEN_OBJECT) return yield* this.#scalar();
    // An object at the limit may yet prove to be a tag, which is no level.
    if (depth > this.#limits.depth) throw this.#tooDeep();
    return new EncodedJson(yield* first === OPEN_LIST ? this.#encodeList(depth) : this.#encodeObject(depth));
  }

  *#encodeList(depth: number): Work<Uint8Array> {
    if (depth === this.#limits.depth) throw this.#tooDeep();
    const parts: Uint8Array[] = [];
    let count = 0;
    let size = 0;
    yield* this.#items(
      () => this.#value(depth + 1),
      (run) => {
        const part = this.#encode(run, depth).subarray(headerBytesFor(run.length));
        parts.push(part);
        count += run.length;
        this.#checkSize((size += part.length));
      },
    );
    return Buffer.concat([listHead(count), ...parts]);
  }

  *#encodeObject(depth: number): Work<Uint8Array> {
    const members = yield* this.#members(depth + 1, this.#maxBytes);
    // Only an object with one key can be a tag, or need an escape.
    if (members.size <= 1) return this.#encode(Object.fromEntries(members), depth);
    if (depth === this.#limits.depth) throw this.#tooDeep();
    if (members.has('__proto__')) throw errorForFlaw('protoKey', this.#limits, undefined);

    const parts = [mapHead(members.size)];
    let run: Uint8Array[] = [];
    let runStart = 0;
    let size = 0;
    for (const member of members) {
      // A key and its value are encoded as a list, less its header.
      const part = this.#encode(member, depth).subarray(1);
      run.push(part);
      this.#checkSize((size += part.length));
      if (size - runStart < ENCODE_BYTES) continue;
      parts.push(Buffer.concat(run));
      run = [];
      runStart = size;
      yield;
    }
    return Buffer.concat([...parts, ...run]);
  }

  *#objectOfValues(): Work<unknown> {
    const members = yield* this.#members(0, Infinity);
    if (members.size > SLICE_BYTES) throw valueTooLarge(this.#limits.valueBytes);
    return Object.fromEntries(members);
  }

  /** Reads a list, and passes on its items in runs. `readLarge` reads an item that does not fit a piece. */
  *#items(readLarge: () => Work<unknown>, onRun: (run: unknown[]) => void): Work<void> {
    for (let hasMore = this.#open(CLOSE_LIST); hasMore; hasMore = this.#next(CLOSE_LIST)) {
      const piece = this.#takePiece();
      yield;
      onRun(piece ? (this.#parse(`[${piece}]`) as unknown[]) : [yield* readLarge()]);
    }
  }

  /** Reads an object whose values are at `depth`. As with `JSON.parse`, the last of equal keys counts. */
  *#members(depth: number, maxBytes: number): Work<Map<string, unknown>> {
    const members = new Map<string, unknown>();
    // No more than the size as MessagePack.
    let size = 0;
    const add = (key: string, value: unknown): void => {
      if (!members.has(key)) size += key.length + 2;
      members.set(key, value);
      this.#checkSize(size, maxBytes);
    };
    for (let hasMore = this.#open(CLOSE_OBJECT); hasMore; hasMore = this.#next(CLOSE_OBJECT)) {
      const piece = this.#takePiece();
      yield;
      if (piece) {
        const run = this.#parse(`{${piece}}`) as Record<string, unknown>;
        for (const key of Object.keys(run)) add(key, run[key]);
        continue;
      }
      if (this.#peek() !== QUOTE) throw this.#unexpected();
      const key = (yield* this.#scalar()) as string;
      if (this.#peek() !== COLON) throw this.#unexpected();
      this.#at++;
      add(key, yield* this.#value(depth));
    }
    return members;
  }

  /** Takes as many whole members as fit a piece. Returns `''` if the first is too large, or missing. */
  #takePiece(): string {
    this.#peek();
    const text = this.#text;
    const start = this.#at;
    const limit = Math.min(text.length, start + SLICE_BYTES);
    let end = start;
    for (let at = start, depth = 0; at < limit && depth >= 0 && end - start < PIECE_BYTES; at++) {
      const byte = text[at];
      if (byte === QUOTE) at = this.#closingQuote(at + 1, limit);
      else if (byte === OPEN_LIST || byte === OPEN_OBJECT) depth++;
      else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT ? --depth < 0 : byte === COMMA && depth === 0) end = at;
    }
    this.#at = end;
    return text.toString('utf8', start, end);
  }

  *#scalar(): Work<unknown> {
    const text = this.#text;
    const start = this.#at;
    let at = start;
    if (text[at] === QUOTE) {
      for (at++; at < text.length && text[at] !== QUOTE; yield) {
        at = this.#closingQuote(at, Math.min(text.length, at + SLICE_BYTES));
      }
      at++;
    } else {
      while (at < text.length && text[at] !== COMMA && text[at] !== CLOSE_LIST && text[at] !== CLOSE_OBJECT) at++;
    }
    this.#at = at;
    return this.#parse(text.toString('utf8', start, at));
  }

  /** Where the string that `from` is in ends, or where to go on if that is not before `limit`. */
  #closingQuote(from: number, limit: number): number {
    const text = this.#text;
    let at = from;
    while (at < limit && text[at] !== QUOTE) at += text[at] === BACKSLASH ? 2 : 1;
    return at;
  }

  /** Passes an opening bracket, and returns whether a member follows. */
  #open(close: number): boolean {
    this.#at++;
    if (this.#peek() !== close) return true;
    this.#at++;
    return false;
  }

  /** Passes what follows a member, and returns whether that is a comma. */
  #next(close: number): boolean {
    const byte = this.#peek();
    if (byte !== COMMA && byte !== close) throw this.#unexpected();
    this.#at++;
    return byte === COMMA;
  }

  /** Passes white space, and returns the byte after it. */
  #peek(): number | undefined {
    const text = this.#text;
    let at = this.#at;
    while (text[at] === 0x20 || text[at] === 0x0a || text[at] === 0x0d || text[at] === 0x09) at++;
    this.#at = at;
    return text[at];
  }

  #expectEnd(): void {
    if (this.#peek() !== undefined) throw this.#unexpected();
  }

  #parse(piece: string): unknown {
    try {
      return parseJson(piece);
    } catch (error) {
      const place = this.#text.length > SLICE_BYTES ? `, in the part that ends at byte ${this.#at}` : '';
      throw this.#notJson(messageOf(error) + place);
    }
  }

  #encode(json: unknown, depth: number): Buffer {
    return fromJson(json, this.#limits, this.#maxBytes, depth);
  }

  #checkSize(bytes: number, maxBytes = this.#maxBytes): void {
    if (bytes > maxBytes) throw valueTooLarge(this.#limits.valueBytes);
  }

  #unexpected(): Error {
    return this.#notJson(this.#at < this.#text.length ? `Unexpected text at byte ${this.#at}` : 'Unexpected end');
  }

  #tooDeep(): Error {
    return errorForFlaw('tooDeep', this.#limits, undefined);
  }
}
