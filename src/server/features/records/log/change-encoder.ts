import { LRUCache } from 'lru-cache';
import { MessageWriter } from '../../../../protocol/message-writer.ts';
import { NIL } from '../../../adapters/watched-map.ts';
import type { Topics } from '../../../config/topics.ts';
import { LARGE_VALUE_BYTES, shouldAppend, type Commit, type LoggedChange } from '../pipeline/store.ts';
import { BLOCK_BYTES, ChangeKind } from './block.ts';
import { loggedTopicOf, type LoggedTopic } from './change-log.ts';

/** The most patches after a whole copy. A feed that starts in the middle of them reads back to the copy. */
const MAX_PATCHES = 256;
/** How many large records' chains a node remembers. */
const MAX_CHAINS = 10_000;

/** Consecutive changes of one update, encoded for a block. */
export interface EncodedRun {
  readonly topic: LoggedTopic;
  /** The commit's place in the batch. */
  readonly commit: number;
  /** Where it lies in the batch's `bytes`. */
  readonly start: number;
  end: number;
  count: number;
  /** The index of the last change of its last commit. */
  endIndex: number;
  hasPatch: boolean;
  /** The number of a stored copy on which its patches build, or 0. The topic's floor must be below it. */
  copy: number;
}

/** The changes of one call of `commit`. It is valid until the next is encoded. */
export interface EncodedBatch {
  readonly bytes: Uint8Array;
  /** In the order of their indexes. */
  readonly runs: readonly EncodedRun[];
  /** Call it for the runs that were stored, with the number from which the batch's indexes count. */
  onStored(base: number, isStored: (run: EncodedRun) => boolean): void;
}

/**
 * A large value's last whole copy in the log, and the patches after it. `copy` and `last` are the numbers of changes, or
 * while their batch is not stored, their indexes with a minus sign.
 */
interface Chain {
  readonly stamp: number;
  readonly copy: number;
  readonly last: number;
  readonly patches: number;
  readonly patchBytes: number;
}

/**
 * Encodes changes for the log. Like the store, it keeps a large value's patches in place of the value, with a whole copy
 * now and then. It can do that only if this node logged the record's previous change.
 */
export class ChangeEncoder {
  readonly #topics: Topics;
  readonly #floorOf: (topic: LoggedTopic) => number;
  readonly #writer = new MessageWriter();
  #chains: LRUCache<string, Chain> | undefined;

  /** `floorOf` may be out of date, if the store checks each run's `copy`. */
  constructor(topics: Topics, floorOf: (topic: LoggedTopic) => number) {
    this.#topics = topics;
    this.#floorOf = floorOf;
  }

  /** Returns nothing if the commits have no change to log. */
  encode(commits: readonly Commit[]): EncodedBatch | undefined {
    if (!this.#topics.hasChanges) return undefined;
    const writer = this.#writer.clear();
    const runs: EncodedRun[] = [];
    const chains: [name: string, Chain, EncodedRun][] = [];
    let index = 0;
    for (let place = 0; place < commits.length; place++) {
      const commit = commits[place]!;
      // The changes of one update are commits of their own, unless the update is part of a transaction.
      let rest = commit.length > 1 ? commit.reduce((sum, { logged }) => sum + (logged?.length ?? 0), 0) : 0;
      for (const { name, logged } of commit) {
        if (!logged) continue;
        const topic = loggedTopicOf(this.#topics.settingsOf(name))!;
        let run: EncodedRun | undefined;
        let chain = this.#chains?.get(name);
        if (chain && chain.copy <= this.#floorOf(topic)) chain = undefined;
        for (const change of logged) {
          if (!run || run.end - run.start >= BLOCK_BYTES) runs.push((run = newRun(topic, place, writer.fieldBytes)));
          if (rest > 0) rest--;
          writer.uint(++index).uint(rest);
          chain = writeChange(writer, name, change, chain, index);
          run.end = writer.fieldBytes;
          run.count++;
          run.endIndex = index + rest;
          if (!chain?.patches) continue;
          run.hasPatch = true;
          run.copy = Math.max(run.copy, chain.copy);
        }
        if (chain) chains.push([name, chain, run!]);
      }
    }
    if (runs.length === 0) return undefined;
    const onStored: EncodedBatch['onStored'] = (base, isStored) => {
      for (const [name, chain, run] of chains) if (isStored(run)) this.#keep(name, chain, base);
    };
    return { bytes: writer.bytes, runs, onStored };
  }

  /** For when the store may have lost changes. */
  forgetChains(): void {
    this.#chains = undefined;
  }

  #keep(name: string, chain: Chain, base: number): void {
    const stored = { ...chain, copy: chain.copy < 0 ? base - chain.copy : chain.copy, last: base - chain.last };
    (this.#chains ??= new LRUCache({ max: MAX_CHAINS })).set(name, stored);
  }
}

function newRun(topic: LoggedTopic, commit: number, start: number): EncodedRun {
  return { topic, commit, start, end: start, count: 0, endIndex: 0, hasPatch: false, copy: 0 };
}

/** Writes a change from its kind on. Returns the record's chain afterwards, if its value is large. */
function writeChange(
  writer: MessageWriter,
  name: string,
  { entry: { version, stamp, value }, baseStamp, patch, user, isExpired }: LoggedChange,
  chain: Chain | undefined,
  index: number,
): Chain | undefined {
  let kind: number = value ? ChangeKind.Value : isExpired ? ChangeKind.Expiry : ChangeKind.Deletion;
  let next: Chain | undefined;
  let content: Uint8Array | undefined;
  if (value && patch && chain?.stamp === baseStamp && chain.patches < MAX_PATCHES) {
    const [patches, patchBytes] = [chain.patches + 1, chain.patchBytes + patch.length];
    if (shouldAppend(value.size, patches, patchBytes)) {
      kind = chain.last < 0 ? ChangeKind.PatchInBatch : ChangeKind.Patch;
      content = new MessageWriter().uint(Math.abs(chain.last)).encoded(patch).takeFields();
      next = { stamp, copy: chain.copy, last: -index, patches, patchBytes };
    }
  }
  content ??= value?.bytes ?? NIL;
  writer.uint(kind).uint(content.length).string(name).uint(version);
  (user === undefined ? writer.encoded(NIL) : writer.string(user)).encoded(content);
  if (next || content.length < LARGE_VALUE_BYTES) return next;
  return { stamp, copy: -index, last: -index, patches: 0, patchBytes: 0 };
}
