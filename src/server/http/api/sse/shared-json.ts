import { LRUCache } from 'lru-cache';
import type { Limits } from '../../../config/limits.ts';
import { jsonOf, type JsonText } from '../../../json/json-writer.ts';
import { sharedByOwner, SharedText } from '../../../json/shared-text.ts';
import type { Work } from '../../../support/slices.ts';
import { writeEvent } from './event-text.ts';

const CACHE_BYTES = 16 * 1024 * 1024;
/** The memory of one kept record, beyond its key and its two forms. */
const ENTRY_BYTES = 512;

/** A value in both forms. */
export interface ConvertedValue {
  readonly encoded: Uint8Array;
  readonly json: JsonText;
}

/** The events and records that a node's streams have lately turned into JSON, so that each is converted once for all. */
export class SharedJson {
  static readonly of = sharedByOwner((limits) => new SharedJson(limits));

  readonly events: SharedText;
  readonly #records = new LRUCache<string, ConvertedValue>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ encoded, json }, key) => ENTRY_BYTES + key.length + encoded.length + json.length,
  });

  private constructor(limits: Limits) {
    this.events = new SharedText(writeEvent, limits);
  }

  /** `key` names one state of a record. `encode` is run only if that state is not known, and its result is kept. */
  *record(key: string, encode: Work<Uint8Array>): Work<ConvertedValue> {
    const known = this.#records.get(key);
    if (known) return known;
    const encoded = yield* encode;
    const value = { encoded, json: yield* jsonOf(encoded) };
    this.#records.set(key, value);
    return value;
  }
}
