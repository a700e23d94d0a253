import { LRUCache } from 'lru-cache';
import { encodeWatch, MessageType } from '../../../../protocol/codec.generated.ts';
import type { MessageReader } from '../../../../protocol/message-reader.ts';
import { matches } from '../../../../protocol/names.ts';
import { decodeUpdate, RecordCopy } from '../../../../protocol/record-copy.ts';
import { ABSENT_STAMP } from '../../../../protocol/records.ts';
import type { Config } from '../../../config/config.ts';
import { checkMemoryBudget } from '../../../connection/memory-budget.ts';
import { RecordValue } from '../../../features/records/value/record-value.ts';
import type { JsonText } from '../../../json/json-writer.ts';
import { SLICE_BYTES, type Work } from '../../../support/slices.ts';
import type { StreamContext } from './context.ts';

/** The size of a stream's cache of sent values. A change to an uncached record makes the stream fetch it. */
const CACHE_BYTES = 1024 * 1024;
/** The memory of one kept value, beyond its bytes. */
const ENTRY_BYTES = 256;
/** The memory of one `SseRecordCopy`, with its name. */
const COPY_BYTES = 128;
/** Made once, because a stream over many records meets this case all the time. */
const EVICTED = new Error('The value is no longer kept');

/** A state of a record that the reader has yet to get: a value, and the patches that are still to be applied to it. */
interface Change {
  /** The state that the reader has. */
  readonly sentStamp: number;
  value: Uint8Array | undefined;
  patches: Uint8Array[];
}

/**
 * The records of a stream. The node sends changes, and the reader gets whole values. So a small patch to a large record
 * is much output, and consecutive changes are merged where the topic conflates.
 */
export class SseRecords {
  readonly #context: StreamContext;
  readonly #config: Config;
  /** By name: each record that exists, or whose snapshot is on its way. */
  readonly #copies = new Map<string, SseRecordCopy>();
  readonly #values: LRUCache<string, Uint8Array>;
  /** By selector, between a watch's `Stale` and `Ok`: the known records that the node has not mentioned yet. */
  readonly #unseen = new Map<string, Set<string>>();
  /** By name, oldest first. */
  readonly #unsent = new Map<string, Change>();
  #mayMerge = true;

  constructor(context: StreamContext, selectors: readonly string[], config: Config) {
    this.#context = context;
    this.#config = config;
    this.#values = new LRUCache({
      maxSize: Math.max(CACHE_BYTES, config.limits.valueBytes + ENTRY_BYTES),
      sizeCalculation: (value) => value.length + ENTRY_BYTES,
    });
    for (const selector of selectors) {
      context.register(
        (to, id) => encodeWatch(to, id, selector, false),
        ({ type }) => this.#onReply(selector, type),
      );
    }
  }

  /** Whether `sendNext` must be called before the stream goes on. `isUpdateNext` is true if `onMessage` would follow. */
  isDue(isUpdateNext: boolean): boolean {
    return this.#unsent.size > 0 && !(isUpdateNext && this.#mayMerge);
  }

  /**
   * Takes `Snapshot`, `Current`, `Replaced` and `Patched`. The message's bytes must stay as they are. Throws
   * `LIMIT_EXCEEDED` if the stream has too many records to keep track of.
   */
  onMessage(message: MessageReader): void {
    const update = decodeUpdate(message);
    const { name } = update;
    for (const names of this.#unseen.values()) names.delete(name);

    const known = this.#copies.get(name);
    const copy = known ?? this.#createCopy(name);
    const change = this.#unsent.get(name) ?? {
      sentStamp: copy.stamp,
      value: this.#values.get(name),
      patches: [],
    };
    copy.change = change;
    const outcome = copy.receive(update, message);
    copy.change = undefined;

    if (outcome === 'ignored') return;
    if (!known) this.#context.connection!.heldBytes += COPY_BYTES;
    this.#copies.set(name, copy);
    if (outcome === 'refresh') return this.#context.refresh(name);
    if (message.type === MessageType.Current) return;
    const isWorthMerging = this.#unsent.size > 0 || (change.value?.length ?? 0) > SLICE_BYTES;
    this.#mayMerge = isWorthMerging && this.#config.topics.settingsOf(name).conflate;
    this.#unsent.set(name, change);
  }

  /** Sends the oldest change that the reader lacks. */
  sendNext(): void {
    const [name, change] = this.#unsent.entries().next().value!;
    this.#unsent.delete(name);
    this.#mayMerge = false;
    const copy = this.#copies.get(name)!;
    if (copy.stamp === ABSENT_STAMP) return this.#remove(name, change.sentStamp);
    if (copy.stamp === change.sentStamp) return;
    const bytes = change.patches.reduce((sum, patch) => sum + patch.length, change.value!.length);
    const data = `{"name":${JSON.stringify(name)},"version":${copy.version},"value":`;
    this.#context.sendValue({ event: 'record', data }, bytes, this.#convert(name, copy, change));
  }

  #createCopy(name: string): SseRecordCopy {
    checkMemoryBudget(this.#context.connection!.heldBytes, this.#config.limits, name);
    return new SseRecordCopy();
  }

  *#convert(name: string, copy: SseRecordCopy, change: Change): Work<JsonText | undefined> {
    try {
      const key = `${copy.version} ${copy.stamp} ${name}`;
      const { encoded, json } = yield* this.#context.shared.record(key, valueAfter(change));
      this.#values.set(name, encoded);
      return json;
    } catch {
      // A patch that cannot be applied counts as a missed change, as it does for any copy.
      this.#values.delete(name);
      copy.revertTo(change.sentStamp);
      this.#context.refresh(name);
      return undefined;
    }
  }

  #onReply(selector: string, type: number): void {
    if (type === MessageType.Stale) {
      this.#unseen.set(selector, new Set([...this.#copies.keys()].filter((name) => matches(selector, name))));
    } else if (type === MessageType.Ok) {
      for (const name of this.#unseen.get(selector) ?? [])
        this.#remove(name, this.#copies.get(name)?.stamp ?? ABSENT_STAMP);
      this.#unseen.delete(selector);
    }
  }

  /** A deletion is reported only if the reader has been sent the record. */
  #remove(name: string, sentStamp: number): void {
    this.#values.delete(name);
    if (this.#copies.delete(name)) this.#context.connection!.heldBytes -= COPY_BYTES;
    if (sentStamp !== ABSENT_STAMP) this.#context.send({ event: 'record', data: JSON.stringify({ name, version: 0 }) });
  }
}

/** The result is a copy, so that a cache does not keep a batch of messages or Node's buffer pool alive. */
function* valueAfter({ value, patches }: Change): Work<Uint8Array> {
  if (patches.length === 0) return new Uint8Array(value!);
  let patched = new RecordValue(value!);
  for (const patch of patches) patched = yield* patched.patching(patch);
  return new Uint8Array(patched.bytes);
}

/** A copy that holds no value itself. It notes each update in a `Change`. */
class SseRecordCopy extends RecordCopy {
  /** Set while it receives an update. */
  change: Change | undefined;

  /** Goes back to an earlier state, to wait there for a snapshot. */
  revertTo(stamp: number): void {
    this.stamp = stamp;
    this.requestRefresh();
  }

  protected replaceValue(message: MessageReader): void {
    const change = this.change!;
    change.value = message.hasMore ? message.encoded() : undefined;
    change.patches = [];
  }

  protected patchValue({ bytes, position, end }: MessageReader): void {
    if (!this.change!.value) throw EVICTED;
    this.change!.patches.push(bytes.subarray(position, end));
  }
}
