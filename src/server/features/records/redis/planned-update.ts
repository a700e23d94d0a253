import type { InputWriter } from '../../../adapters/redis/parts.ts';
import { recordShardOf } from '../../../adapters/shards.ts';
import { placeLastWrites } from '../last-write.ts';
import { LARGE_VALUE_BYTES, shouldAppend, UNKNOWN_ENTRY, type Update } from '../pipeline/store.ts';
import { BaseEntry } from './base-entry.ts';
import {
  ABSENT,
  encodeEntry,
  encodeItem,
  isLarge,
  isVolatile,
  listOf,
  withExpiryMessage,
  writeLastWrites,
} from './layout.ts';

const TURNS = { take: 0x74, hold: 0x68, none: 0x6e };
const NOTHING = Buffer.alloc(0);
/** Matches no entry, and not the absence of one either. */
const UNKNOWN_HEAD = Buffer.from('?');
const ANY_LENGTH = -1;

/** The keys that a call declares. Each method returns the number by which lua/commit.lua finds the key. */
export interface CallKeys {
  shard(shard: number): number;
  /** Declares `entry:NAME`, and `turns:NAME` right after it if that is wanted. */
  entry(shard: number, name: string, withTurns: boolean): number;
  /** Any key that is not a string, by what follows the shard's tag. */
  other(shard: number, key: string): number;
}

/** A command on a key that is not a string, with up to three arguments after the key. */
type Command = readonly [command: string, key: string, ...rest: (string | Uint8Array)[]];

/** For each command that fails on a key of another type, one that finds that out and changes nothing. */
const TYPE_PROBES: Record<string, string> = { ZADD: 'ZCARD', ZREM: 'ZCARD' };

/** An update that only reads a record, or checks that `base` is current. */
export function readOf(name: string, base = UNKNOWN_ENTRY): Update {
  return {
    name,
    base,
    next: undefined,
    patches: undefined,
    writes: [],
    lastWrites: [],
    changes: undefined,
    turn: 'none',
  };
}

/**
 * An update as lua/commit.lua takes it: its conditions, and what to store if those of its whole commit hold.
 *
 * A record that is not persistent is kept from Redis's append-only file and replicas, which may therefore hold any
 * earlier state of it. So its deletion does go there, and if it becomes persistent it is stored whole.
 */
export class PlannedUpdate {
  readonly update: Update;
  readonly shard: number;
  readonly base: BaseEntry;
  /** The new contents of `entry:NAME`. It is empty unless the record gets a new value or a new last write. */
  readonly entry: Buffer = NOTHING;
  /** What is published on its shard. */
  changes: Uint8Array | undefined;
  /** Whether it stores anything, and whether all that it does is delete a record. */
  readonly isWrite: boolean;
  readonly isDeletion: boolean;

  /** Those that do not go in the head. */
  readonly #lastWrites: Update['lastWrites'];
  readonly #commands: Command[] = [];
  readonly #isDurable: boolean;
  readonly #isAppended: boolean = false;
  #entryKey = 0;

  constructor(update: Update, isPersistent: boolean) {
    const { name, base, next, lastWrites } = update;
    this.update = update;
    const { changes } = update;
    this.changes = changes && next?.expiresAt ? withExpiryMessage(name, next.expiresAt, changes) : changes;
    this.shard = recordShardOf(name);
    this.base = base instanceof BaseEntry ? base : new BaseEntry(ABSENT);
    const { inHead, others } = placeLastWrites(this.base.inHead, lastWrites, (next ?? base).value !== undefined);
    this.#lastWrites = others;
    this.isDeletion = next !== undefined && !next.value;
    this.#isDurable = isPersistent || this.isDeletion;
    const commands = this.#commands;
    this.isWrite = next !== undefined || lastWrites.length > 0;

    const { head } = this.base;
    if (!next) {
      if (lastWrites.length === 0 || !base.value) return;
      this.#isDurable = !isVolatile(head);
      this.entry = encodeEntry(base, this.#isDurable, inHead, isLarge(head) ? listOf(head) : undefined);
      return;
    }
    const becomesDurable = this.#isDurable && isVolatile(head);
    if (becomesDurable) commands.push(...removalOfTraces(name));
    if (next.expiresAt !== (becomesDurable ? 0 : base.expiresAt)) {
      commands.push(next.expiresAt > 0 ? ['ZADD', 'expiry', String(next.expiresAt), name] : ['ZREM', 'expiry', name]);
    }
    if (!next.value) {
      commands.push(['UNLINK', `value:${name}`], ['ZREM', 'names', name]);
      return;
    }
    if (!base.value || becomesDurable) commands.push(['ZADD', 'names', '0', name]);

    const { size } = next.value;
    const patches = isLarge(head) && !becomesDurable ? update.patches : undefined;
    const list = patches && listWith(head, patches);
    this.#isAppended = list !== undefined && shouldAppend(size, list.patches, list.patchBytes);
    this.entry = encodeEntry(next, this.#isDurable, inHead, this.#isAppended ? list : undefined);
    if (this.#isAppended) {
      commands.push(['RPUSH', `value:${name}`, encodeItem(base.stamp, patches!)]);
      return;
    }
    if (size >= LARGE_VALUE_BYTES || isLarge(head)) commands.push(['UNLINK', `value:${name}`]);
    if (size >= LARGE_VALUE_BYTES) commands.push(['RPUSH', `value:${name}`, next.value.bytes]);
  }

  /** Whether it reads or changes its shard's hashes of last writes. */
  get usesLastWrites(): boolean {
    return this.#lastWrites.length > 0 || this.base.assumptions !== undefined;
  }

  /** `expectsLarge` says that Redis may have a large value where the base has a small one. */
  writeConditions(input: InputWriter, keys: CallKeys, expectsLarge: boolean): void {
    const { shard, base } = this;
    const { name, turn = 'take' } = this.update;
    this.#entryKey = keys.entry(shard, name, turn !== 'none');
    const valueKey = expectsLarge || !base.value || isLarge(base.head) ? keys.other(shard, `value:${name}`) : 0;
    const probes = this.#probes(keys, valueKey);

    input.byte(keys.shard(shard)).byte(TURNS[turn]).count(this.#entryKey).count(valueKey);
    input.bytes(this.update.base === UNKNOWN_ENTRY ? UNKNOWN_HEAD : base.head);
    input.count(base.assumptions?.size ?? 0).count(probes.length);
    base.assumptions?.forEach(({ minId, maxId, maxEpoch, maxRefusedId }, writerId) => {
      input
        .text(writerId + name)
        .double(minId)
        .double(maxId)
        .double(maxEpoch)
        .double(maxRefusedId);
    });
    for (const [command, key, length] of probes) input.text(command).count(key).double(length);
  }

  /** Call after `writeConditions`. */
  writeEffects(input: InputWriter, keys: CallKeys): void {
    const { name, next } = this.update;
    const { changes = NOTHING } = this;
    input
      .byte(keys.shard(this.shard))
      .byte(+this.#isDurable)
      .count(next || this.entry.length > 0 ? this.#entryKey : 0);
    input.bytes(this.entry).bytes(changes).count(this.#lastWrites.length).count(this.#commands.length);
    writeLastWrites(input, name, this.#lastWrites);
    for (const [command, key, ...rest] of this.#commands) {
      input.text(command).count(keys.other(this.shard, key)).byte(rest.length);
      for (let index = 0; index < 3; index++) {
        const argument = rest[index] ?? NOTHING;
        if (typeof argument === 'string') input.text(argument);
        else input.bytes(argument);
      }
    }
  }

  /** Each is a command, its key, and the result that it must give. */
  #probes(keys: CallKeys, valueKey: number): [string, number, number][] {
    const { shard, base } = this;
    const probes: [string, number, number][] = [];
    if (this.update.next && !base.value) probes.push(['EXISTS', this.#entryKey, 0]);
    if (this.#isAppended) probes.push(['LLEN', valueKey, listOf(base.head).items]);
    if (this.#lastWrites.length > 0 && !base.assumptions) probes.push(['HLEN', 0, ANY_LENGTH]);
    for (const [index, [command, key]] of this.#commands.entries()) {
      const probe = TYPE_PROBES[command];
      if (probe && key !== this.#commands[index - 1]?.[1]) probes.push([probe, keys.other(shard, key), ANY_LENGTH]);
    }
    return probes;
  }
}

/**
 * Removes what the append-only file and the replicas may have of an earlier state. Redis passes on only commands that
 * change something, so each removal follows an addition.
 */
function removalOfTraces(name: string): Command[] {
  const value = `value:${name}`;
  return [
    ['UNLINK', value],
    ['RPUSH', value, ''],
    ['UNLINK', value],
    ['ZADD', 'expiry', '0', name],
    ['ZREM', 'expiry', name],
    ['ZREM', 'names', name],
  ];
}

function listWith(head: Buffer, added: readonly Uint8Array[]) {
  const { items, patches, patchBytes } = listOf(head);
  return {
    items: items + 1,
    patches: patches + Math.max(1, added.length),
    patchBytes: added.reduce((sum, { length }) => sum + length, patchBytes),
  };
}
