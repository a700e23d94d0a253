import { LRUCache } from 'lru-cache';
import { isTurnOver, nextSlice, whileTurnLasts } from '../../support/slices.ts';
import { ChangeKind, contentOf, patchOf, type Block, type StoredChange } from '../records/log/block.ts';
import type { ChangeLog, LoggedTopic } from '../records/log/change-log.ts';
import { RecordValue } from '../records/value/record-value.ts';

const CACHE_BYTES = 64 * 1024 * 1024;
/** The cache is dropped this often, since most of its values are needed only once. */
const CACHE_MS = 10_000;

/** Works out the whole value of a change that the log has as a patch, from the changes before it. */
export class PatchedValues {
  readonly #logs: readonly ChangeLog[];
  /** By log, epoch and number. A feed finds here the value that it was sent last, on which the next patch builds. */
  #cache: LRUCache<string, RecordValue> | undefined;

  constructor(logs: readonly ChangeLog[]) {
    this.#logs = logs;
  }

  /** Resolves to nothing if the changes before it have been removed. */
  async valueOf(
    log: ChangeLog,
    change: StoredChange,
    topic: LoggedTopic,
    epoch: number,
  ): Promise<Uint8Array | undefined> {
    const cache = this.#cache ?? this.#newCache();
    const keyOf = (number: number): string => `${this.#logs.indexOf(log)} ${epoch} ${number}`;
    const patches: Uint8Array[] = [];
    let value = cache.get(keyOf(change.number));
    for (let link: StoredChange | undefined = change; !value;) {
      if (link?.name !== change.name) return undefined;
      if (link.kind === ChangeKind.Value) {
        value = new RecordValue(contentOf(link).slice());
        break;
      }
      const { previous, operations } = patchOf(link);
      patches.push(operations.slice());
      value = cache.get(keyOf(previous));
      if (!value) link = findIn(link.block, previous) ?? (await this.#read(log, topic, epoch, previous));
    }
    for (const operations of patches.toReversed()) {
      value = await whileTurnLasts(operations.length, value.patching(operations));
    }
    cache.set(keyOf(change.number), value);
    return value.bytes;
  }

  #newCache(): LRUCache<string, RecordValue> {
    setTimeout(() => (this.#cache = undefined), CACHE_MS).unref();
    return (this.#cache = new LRUCache({ maxSize: CACHE_BYTES, sizeCalculation: ({ memoryBytes }) => memoryBytes }));
  }

  async #read(log: ChangeLog, topic: LoggedTopic, epoch: number, number: number): Promise<StoredChange | undefined> {
    if (isTurnOver()) await nextSlice();
    const { epochEnd = 0, blocks } = await log.read({ epoch, after: [[topic, number - 1]], bytes: 0 });
    return number <= epochEnd ? findIn(blocks[0]![0], number) : undefined;
  }
}

function findIn(block: Block | undefined, number: number): StoredChange | undefined {
  return block?.changes.find((change) => change.number === number);
}
