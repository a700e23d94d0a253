import type { InputWriter } from '../../../adapters/redis/parts.ts';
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
/** What an update needs of the keys that all records share, as lua/commit.lua reads it. */
const Needs = { NoEntry: 1, Names: 2, Expiry: 4, LastWrites: 8 } as const;

/** The keys that a call declares. Each method returns the number by which lua/commit.lua finds the key. */
export interface CallKeys {
  /** Declares `entry:NAME`, and `turns:NAME` right after it if that is wanted. */
  entry(name: string, withTurns: boolean): number;
  /** Any key that is not a string, by what follows the group's prefix. */
  other(key: string): number;
}

/** A command on a key that is not a string, with up to three arguments after the key. */
type Command = readonly [command: string, key: string, ...rest: (string | Uint8Array)[]];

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
  readonly base: BaseEntry;
  /** The new contents of `entry:NAME`. It is empty unless the record gets a new value or a new last write. */
  readonly entry: Buffer = NOTHING;
  /** What is sent to the nodes that subscribe to the record. */
  readonly changes: Uint8Array | undefined;
  /** Whether it stores anything, and whether all that it does is delete a record. */
  readonly isWrite: boolean;
  readonly isDeletion: boolean;

  /** Those that do not go in the head. */
  readonly #lastWrites: Update['lastWrites'];
  readonly #commands: Command[] = [];
  readonly #isDurable: boolean;
  readonly #isAppended: boolean = false;
  /** Whether the name is added to `names`, which one command does for a whole call. */
  readonly #addsName: boolean = false;
  #entryKey = 0;

  constructor(update: Update, isPersistent: boolean) {
    const { name, base, next, lastWrites } = update;
    this.update = update;
    const { changes } = update;
    this.changes = changes && next?.expiresAt ? withExpiryMessage(name, next.expiresAt, changes) : changes;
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
    this.#addsName = !base.value || becomesDurable;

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

  /** Whether it reads or changes the hashes of last writes. */
  get usesLastWrites(): boolean {
    return this.#lastWrites.length > 0 || this.base.assumptions !== undefined;
  }

  /** Writes the fields of the last writes that its conditions are about, as parts. */
  writeAssumedFields(input: InputWriter): void {
    this.base.assumptions?.forEach((_, writerId) => input.text(writerId + this.update.name));
  }

  /** `expectsLarge` says that Redis may have a large value where the base has a small one, or none. */
  writeConditions(input: InputWriter, keys: CallKeys, expectsLarge: boolean): void {
    const { base } = this;
    const { name, next, turn = 'take' } = this.update;
    this.#entryKey = keys.entry(name, turn !== 'none');
    const valueKey = expectsLarge || (!base.value && !next) || isLarge(base.head) ? keys.other(`value:${name}`) : 0;
    input.byte(TURNS[turn]).byte(this.#needs()).count(this.#entryKey).count(valueKey);
    input.bytes(this.update.base === UNKNOWN_ENTRY ? UNKNOWN_HEAD : base.head);
    input.count(this.#isAppended ? listOf(base.head).items : 0).count(base.assumptions?.size ?? 0);
    base.assumptions?.forEach(({ minId, maxId, maxEpoch, maxRefusedId }) => {
      input.double(minId).double(maxId).double(maxEpoch).double(maxRefusedId);
    });
  }

  /** Call after `writeConditions`. */
  writeEffects(input: InputWriter, keys: CallKeys): void {
    const { name, next } = this.update;
    const { changes = NOTHING } = this;
    input
      .byte(+this.#isDurable)
      .byte(+this.#addsName)
      .count(next || this.entry.length > 0 ? this.#entryKey : 0);
    input.bytes(this.entry).bytes(changes).count(this.#lastWrites.length).count(this.#commands.length);
    writeLastWrites(input, name, this.#lastWrites);
    if (this.#addsName) keys.other('names');
    for (const [command, key, ...rest] of this.#commands) {
      input.text(command).count(keys.other(key)).byte(rest.length);
      for (let index = 0; index < 3; index++) {
        const argument = rest[index] ?? NOTHING;
        if (typeof argument === 'string') input.text(argument);
        else input.bytes(argument);
      }
    }
  }

  #needs(): number {
    let needs = this.#lastWrites.length > 0 ? Needs.LastWrites : 0;
    if (this.update.next && !this.base.value) needs |= Needs.NoEntry;
    if (this.#addsName) needs |= Needs.Names;
    for (const [, key] of this.#commands) needs |= key === 'names' ? Needs.Names : key === 'expiry' ? Needs.Expiry : 0;
    return needs;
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
