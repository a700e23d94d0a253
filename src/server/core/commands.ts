import { copyBytes } from '../../protocol/bytes.ts';
import type { Span } from '../../protocol/message-reader.ts';
import type { ConnectionHandle, Hub, SharedMemory } from './addon.ts';

// Mirrors native/commands.h.
const PUBLISH = 0;
const SEND = 1;
const JOIN = 2;
const LEAVE = 3;
const SEND_FRAME = 4;
const SEND_LINES = 5;
const CLOSE = 6;
export const Control = { Abort: 7, Pause: 8, Resume: 9, NotifyWhenDrained: 10, Widen: 11, TakeGroups: 15 } as const;
const METER = 12;
const EXCLUDE = 13;
const SEND_AHEAD = 14;
const BEGIN_GROUP = 16;
const END_GROUP = 17;
const CACHE_ROUTE = 18;
const CLEAR_ROUTES = 19;
export type Control = (typeof Control)[keyof typeof Control];

export const COMMAND_WORDS = 64 * 1024;
export const STAGING_BYTES = 256 * 1024;
/** The most audiences that one `PUBLISH` command can list and still fit in the command buffer. */
const MAX_AUDIENCES = COMMAND_WORDS - 16;

/**
 * Writes commands into shared memory, which the core reads at the end of the loop turn, so that a command needs no
 * native call. Bytes that are already in the native core's inbox (the shared memory that holds input) are passed by
 * offset. All others are copied to a staging area before the method returns. Word 0 counts the words in use, and is
 * raised only once a command is complete, since a stack overflow or the end of a worker can stop JavaScript anywhere.
 */
export class Commands {
  #hub: Hub | undefined;
  readonly #words: Int32Array;
  readonly #data: Uint8Array;
  readonly #stagingStart: number;
  readonly #memory: SharedMemory;
  /** Whether the next publish leaves some connections out, and so must not take in a later one. */
  #isExcluding = false;
  /** Where the last command starts if it publishes from the shared memory, or else 0. */
  #lastPublish = 0;
  /** Bytes too large to stage, for the command being written. */
  #oversize: Uint8Array | undefined;

  constructor(hub: Hub, memory: SharedMemory) {
    this.#hub = hub;
    this.#memory = memory;
    this.#words = memory.commands;
    this.#data = memory.data;
    this.#stagingStart = memory.data.length - STAGING_BYTES;
  }

  /** A connection in several of the audiences gets the messages once. Conflatable ones must start with a name. */
  publish(audiences: readonly number[], messages: Span, except: ConnectionHandle, isConflatable: boolean): void {
    const count = audiences.length;
    if (count === 0) return;
    if (count > MAX_AUDIENCES) throw new RangeError(`One name is matched by ${count} different selectors`);
    if (this.#repeatsPublish(audiences, except, isConflatable) && this.#extendPublish(messages)) return;
    const words = this.#words;
    const at = this.#beginWithBytes(PUBLISH, 6 + count, 1, messages);
    words[at + 3] = except;
    words[at + 4] = isConflatable ? 1 : 0;
    words[at + 5] = count;
    for (let index = 0; index < count; index++) words[at + 6 + index] = audiences[index]!;
    const isShared = !this.#oversize;
    this.#end(6 + count);
    if (isShared && !this.#isExcluding) this.#lastPublish = at;
    this.#isExcluding = false;
  }

  /** The next publish, which must have an audience, leaves out the connections in these. */
  exclude(audiences: readonly number[]): void {
    for (let start = 0; start < audiences.length; start += MAX_AUDIENCES) {
      const some = audiences.slice(start, start + MAX_AUDIENCES);
      const at = this.#begin(EXCLUDE, 2 + some.length);
      this.#words[at + 1] = some.length;
      this.#words.set(some, at + 2);
      this.#end(2 + some.length);
      this.#isExcluding = true;
    }
  }

  /** Notes for `Core.forward` where the events with the name of `event` go, once a publish has gone there. */
  cacheRoute(event: Span, access: number, valueBytes: number, audiences: readonly number[]): void {
    const at = this.#beginWithBytes(CACHE_ROUTE, 6 + audiences.length, 1, event);
    this.#words[at + 3] = access;
    this.#words[at + 4] = valueBytes;
    this.#words[at + 5] = audiences.length;
    this.#words.set(audiences, at + 6);
    this.#end(6 + audiences.length);
  }

  clearRoutes(): void {
    this.#begin(CLEAR_ROUTES, 1);
    this.#end(1);
  }

  /** `windowBytes` may be `Infinity`. */
  meter(connection: ConnectionHandle, noticeBytes: number, windowBytes: number, echoedPosition: number): void {
    const at = this.#begin(METER, 5);
    this.#words[at + 1] = connection;
    this.#words[at + 2] = noticeBytes;
    this.#words[at + 3] = windowBytes === Infinity ? -1 : windowBytes;
    this.#words[at + 4] = echoedPosition;
    this.#end(5);
  }

  sendAhead(connection: ConnectionHandle, messages: Span): void {
    this.#words[this.#beginWithBytes(SEND_AHEAD, 4, 2, messages) + 1] = connection;
    this.#end(4);
  }

  send(connection: ConnectionHandle, messages: Span): void {
    this.#words[this.#beginWithBytes(SEND, 4, 2, messages) + 1] = connection;
    this.#end(4);
  }

  sendFrame(connection: ConnectionHandle, payload: Span, opcode: number): void {
    this.#withDetail(SEND_FRAME, connection, payload, opcode);
  }

  sendLines(connection: ConnectionHandle, lines: Span): void {
    this.#words[this.#beginWithBytes(SEND_LINES, 4, 2, lines) + 1] = connection;
    this.#end(4);
  }

  close(connection: ConnectionHandle, lastMessage: Uint8Array, closePayload: Uint8Array): void {
    const bytes = Buffer.concat([lastMessage, closePayload]);
    this.#withDetail(CLOSE, connection, { bytes, start: 0, end: bytes.length }, lastMessage.length);
  }

  join(seat: number, audience: number, connection: ConnectionHandle): void {
    const at = this.#begin(JOIN, 4);
    this.#words[at + 1] = seat;
    this.#words[at + 2] = audience;
    this.#words[at + 3] = connection;
    this.#end(4);
  }

  leave(seat: number): void {
    this.#words[this.#begin(LEAVE, 2) + 1] = seat;
    this.#end(2);
  }

  setGrouping(isGrouping: boolean): void {
    this.#begin(isGrouping ? BEGIN_GROUP : END_GROUP, 1);
    this.#end(1);
  }

  control(connection: ConnectionHandle, control: Control): void {
    this.#words[this.#begin(control, 2) + 1] = connection;
    this.#end(2);
  }

  /** Has the core carry out the commands so far, now. */
  apply(): void {
    this.#hub?.apply();
    this.#words[0] = 0;
    this.#memory.stagedBytes = 0;
  }

  /** Later commands are dropped. */
  detach(): void {
    this.#hub = undefined;
  }

  /** Whether the last command has yet to be carried out, and publishes in the same way. */
  #repeatsPublish(audiences: readonly number[], except: ConnectionHandle, isConflatable: boolean): boolean {
    const words = this.#words;
    const at = this.#lastPublish;
    if (at === 0 || words[0] === 0 || words[at + 5] !== audiences.length) return false;
    for (let index = 0; index < audiences.length; index++) if (words[at + 6 + index] !== audiences[index]) return false;
    return words[at + 3] === except && words[at + 4] === (isConflatable ? 1 : 0);
  }

  /** Adds the bytes to the last command, if they lie just after its own or can be staged there. */
  #extendPublish({ bytes, start, end }: Span): boolean {
    const words = this.#words;
    const at = this.#lastPublish;
    const isInInbox = bytes === this.#data;
    if (words[at + 1]! + words[at + 2]! !== (isInInbox ? start : this.#stagingStart + this.#memory.stagedBytes))
      return false;
    if (!isInInbox) {
      if (this.#memory.stagedBytes + end - start > STAGING_BYTES) return false;
      this.#stage(bytes, start, end);
    }
    words[at + 2]! += end - start;
    return true;
  }

  #withDetail(command: number, connection: ConnectionHandle, bytes: Span, detail: number): void {
    const at = this.#beginWithBytes(command, 5, 2, bytes);
    this.#words[at + 1] = connection;
    this.#words[at + 4] = detail;
    this.#end(5);
  }

  /** Makes room for a command of `size` words, and returns where it starts. */
  #begin(command: number, size: number): number {
    const words = this.#words;
    if (words[0]! + size >= COMMAND_WORDS) this.apply();
    const used = words[0]!;
    if (used === 0) {
      this.#memory.stagedBytes = 0;
      this.#hub?.wake();
    }
    this.#oversize = undefined;
    this.#lastPublish = 0;
    words[used + 1] = command;
    return used + 1;
  }

  /** Like `#begin`, and also writes the offset and size of `span` at word `operand` of the command. */
  #beginWithBytes(command: number, size: number, operand: number, { bytes, start, end }: Span): number {
    const length = end - start;
    const isInInbox = bytes === this.#data;
    if (!isInInbox && this.#memory.stagedBytes + length > STAGING_BYTES) this.apply();
    const at = this.#begin(command, size);
    this.#words[at + operand] = isInInbox ? start : this.#stage(bytes, start, end);
    this.#words[at + operand + 1] = length;
    return at;
  }

  #end(size: number): void {
    const oversize = this.#oversize;
    if (oversize) {
      this.#oversize = undefined;
      this.#hub?.applyOne(size, oversize);
    } else {
      this.#words[0]! += size;
    }
  }

  /** Returns the offset at which the core will find the bytes. */
  #stage(bytes: Uint8Array, start: number, end: number): number {
    if (end - start > STAGING_BYTES) {
      this.#oversize = bytes.subarray(start, end);
      return 0;
    }
    const offset = this.#stagingStart + this.#memory.stagedBytes;
    copyBytes(bytes, start, end, this.#data, offset);
    this.#memory.stagedBytes += end - start;
    return offset;
  }
}
