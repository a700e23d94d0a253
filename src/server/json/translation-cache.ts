import { randomInt } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';

/** Up to this size an input is its own key. A longer one is found by its checksum, and then compared. */
const KEY_BYTES = 256;
/** The memory of one entry, beyond its input and its text. */
const ENTRY_BYTES = 256;
/** Clients choose the inputs. Without a secret, one could choose checksums that all want the same bucket. */
const SEED = randomInt(2 ** 32);

interface Entry<T> {
  /** A copy of the input, unless the key is that. */
  readonly input: Uint8Array | undefined;
  readonly translation: T;
}

/** The translations of the latest inputs, which are found by their content and so are never out of date. */
export class TranslationCache<T> {
  readonly #entries: LRUCache<string | number, Entry<T>>;

  constructor(maxBytes: number, sizeOf: (translation: T) => number) {
    this.#entries = new LRUCache({
      maxSize: maxBytes,
      sizeCalculation: ({ input, translation }, key) =>
        ENTRY_BYTES + (input ?? (key as string)).length + sizeOf(translation),
    });
  }

  get(bytes: Uint8Array, start = 0, end = bytes.length): T | undefined {
    const entry = this.#entries.get(keyOf(bytes, start, end));
    return entry?.input && Buffer.compare(entry.input, bytes.subarray(start, end)) !== 0
      ? undefined
      : entry?.translation;
  }

  /** Returns `translation`. */
  set(translation: T, bytes: Uint8Array, start = 0, end = bytes.length): T {
    const input = end - start > KEY_BYTES ? new Uint8Array(bytes.subarray(start, end)) : undefined;
    this.#entries.set(keyOf(bytes, start, end), { input, translation });
    return translation;
  }

  of(input: Uint8Array, translate: (input: Uint8Array) => T): T {
    return this.get(input) ?? this.set(translate(input), input);
  }
}

function keyOf(bytes: Uint8Array, start: number, end: number): string | number {
  if (end - start > KEY_BYTES) return crc32(bytes.subarray(start, end), SEED);
  const buffer = bytes instanceof Buffer ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  return buffer.toString('latin1', start, end);
}
