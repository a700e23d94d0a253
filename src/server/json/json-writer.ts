// Turns MessagePack of any size into JSON in slices. The text is the same as `toJson` gives for the decoded value.

import type { Hash } from 'node:crypto';
import { decodeValue, encodeData, type Value } from '../../protocol/values.ts';
import { countAt, endOf, headerBytes, headerBytesFor, LIST, SCALAR, shapeOf } from '../support/encoded.ts';
import { SLICE_BYTES, type Work } from '../support/slices.ts';
import { keyToJson, listHead, mapHead, toJson } from './json-values.ts';

/** MessagePack can hold a value in each byte, so its pieces are smaller than those of text. */
const PIECE_BYTES = SLICE_BYTES / 8;
const ARRAY_INDEX = /^(?:0|[1-9]\d{0,9})$/;

/** A string if it is short, and otherwise UTF-8. */
export type JsonText = string | Buffer;

/** If there is a `hash`, it gets the bytes that `encodeData` gives for the decoded value. */
export function* jsonOf(encoded: Uint8Array, hash?: Hash): Work<JsonText> {
  const writer = new JsonWriter(hash);
  if (encoded.length <= SLICE_BYTES) writer.whole(decodeValue(encoded));
  else yield* writer.value(encoded);
  return writer.take();
}

/** Builds one text from values and what stands between them. */
export class JsonWriter {
  readonly #hash: Hash | undefined;
  readonly #parts: Buffer[] = [];
  #text = '';

  constructor(hash?: Hash) {
    this.#hash = hash;
  }

  add(text: JsonText): void {
    if (typeof text === 'string') {
      this.#text += text;
    } else {
      this.#flush();
      this.#parts.push(text);
    }
  }

  whole(value: Value): void {
    this.#hash?.update(encodeData(value));
    this.#text += toJson(value);
  }

  *value(bytes: Uint8Array, start = 0, end = bytes.length): Work<void> {
    const shape = shapeOf(bytes[start]!);
    if (shape === SCALAR || end - start <= PIECE_BYTES) this.whole(decodeValue(bytes, start, end));
    else yield* shape === LIST ? this.#list(bytes, start) : this.#map(bytes, start);
    if (this.endPiece()) yield;
  }

  /** Returns whether enough has been written since the last piece that the caller should yield. */
  endPiece(): boolean {
    if (this.#text.length < PIECE_BYTES) return false;
    this.#flush();
    return true;
  }

  take(): JsonText {
    if (this.#parts.length === 0) return this.#text;
    this.#flush();
    return Buffer.concat(this.#parts);
  }

  *#list(bytes: Uint8Array, start: number): Work<void> {
    let left = countAt(bytes, start);
    this.#hash?.update(listHead(left));
    this.#text += '[';
    for (let at = start + headerBytes(bytes[start]!); left > 0;) {
      let end = endOf(bytes, at);
      let count = 1;
      for (let next; count < left && end - at < PIECE_BYTES; count++, end = next) {
        if ((next = endOf(bytes, end)) - end > PIECE_BYTES) break;
      }
      yield;
      if (count === 1) yield* this.value(bytes, at, end);
      else this.#items(decodeValue(Buffer.concat([listHead(count), bytes.subarray(at, end)])) as Value[]);
      at = end;
      if ((left -= count) > 0) this.#text += ',';
    }
    this.#text += ']';
  }

  #items(items: readonly Value[]): void {
    this.#hash?.update(encodeData(items).subarray(headerBytesFor(items.length)));
    this.#text += toJson(items).slice(1, -1);
    this.#flush();
  }

  /** As in a decoded object, the last of equal keys counts, and keys that are array indices come first, in order. */
  *#map(bytes: Uint8Array, start: number): Work<void> {
    const starts = new Map<string, number>();
    const indices: number[] = [];
    const names: string[] = [];
    let at = start + headerBytes(bytes[start]!);
    for (let left = countAt(bytes, start), yieldedAt = at; left > 0; left--) {
      const valueStart = endOf(bytes, at);
      const key = decodeValue(bytes, at, valueStart) as string;
      if (!starts.has(key)) {
        if (ARRAY_INDEX.test(key) && Number(key) < 2 ** 32 - 1) indices.push(Number(key));
        else names.push(key);
      }
      starts.set(key, valueStart);
      at = endOf(bytes, valueStart);
      if (at - yieldedAt < PIECE_BYTES) continue;
      yieldedAt = at;
      yield;
    }

    this.#hash?.update(mapHead(starts.size));
    let separator = '';
    this.#text += '{';
    for (const keys of [Uint32Array.from(indices).toSorted(), names]) {
      for (const each of keys) {
        const key = `${each}`;
        this.#hash?.update(encodeData(key));
        this.#text += `${separator}${keyToJson(key, starts.size)}:`;
        separator = ',';
        const valueStart = starts.get(key)!;
        yield* this.value(bytes, valueStart, endOf(bytes, valueStart));
      }
    }
    this.#text += '}';
  }

  #flush(): void {
    this.#parts.push(Buffer.from(this.#text));
    this.#text = '';
  }
}
