import { AsyncResource } from 'node:async_hooks';
import { clearImmediate, clearTimeout, setImmediate, setTimeout } from 'node:timers';
import type { ConnectionHandle, CoreSettings, CoreStats, Format, Hub, SharedMemory } from './addon.ts';
import { COMMAND_WORDS, STAGING_BYTES } from './commands.ts';
import { PortableModule } from './portable-module.ts';

/** Buffers may take twice the room that they are charged for, and the module has 4 GiB for everything. */
export const PORTABLE_BUFFERED_BYTES = 2 ** 30;
const MAX_SIZE = 2 ** 32 - 1;
const NOTICE_BYTES = 16;
const FIRST_FORWARDED_BYTES = 4096;
/** As the arguments of a call, these take more of the stack than the module does. */
const STACK_PROBE: readonly number[] = Array.from({ length: 2048 }, () => 0);

/**
 * The hub of the portable core. Views of the module's memory do not last, so `memory` is JavaScript's own: each turn's
 * input is copied to it, and the commands are copied from it. Its `data` does not include the inbox, so `Commands` stages
 * the bytes of every message, with any change that a handler has made to them.
 */
export class PortableHub implements Hub {
  readonly memory: SharedMemory;
  /** Dropped by `destroy`, so that its memory is freed even if the closed server is kept. */
  #module: PortableModule;
  readonly #addresses: Record<'inbox' | 'notices' | 'commands' | 'data', number>;
  readonly #noticeBytes: Uint8Array;
  readonly #onNotices: (count: number) => void;
  /** Without it, handlers would run in the async context of whichever code woke the hub. */
  readonly #context = new AsyncResource('millrace');
  #latestOutput: Buffer | undefined;
  /** The two halves of the next turn, until it has ended. */
  #turn: [NodeJS.Immediate, NodeJS.Immediate] | undefined;
  #alarm: NodeJS.Timeout | undefined;

  constructor(settings: CoreSettings, onNotices: (count: number) => void) {
    this.#onNotices = onNotices;
    this.#module = new PortableModule(() => this.wake());
    const { exports } = this.#module;
    exports.create(
      settings.windowMs,
      settings.batchBytes,
      settings.messageBytes,
      settings.depth,
      settings.conflateBytes,
      Math.min(settings.unsentBytes, MAX_SIZE),
      Math.min(settings.bufferedBytes, PORTABLE_BUFFERED_BYTES),
      Math.min(settings.compressBytes, MAX_SIZE),
      STAGING_BYTES,
      COMMAND_WORDS,
    );
    this.#addresses = {
      inbox: exports.inboxAt(),
      notices: exports.noticesAt(),
      commands: exports.commandsAt(),
      data: exports.dataAt(),
    };
    this.memory = {
      inbox: new Uint8Array(exports.inboxBytes()),
      notices: new Int32Array(exports.noticeWords()),
      commands: new Int32Array(COMMAND_WORDS),
      data: new Uint8Array(STAGING_BYTES),
      stagedBytes: 0,
    };
    this.#noticeBytes = new Uint8Array(this.memory.notices.buffer);
  }

  host(format: Format): ConnectionHandle {
    return this.#module.exports.host(format);
  }

  compress(connection: ConnectionHandle, windowBits: number): void {
    this.#module.exports.compress(connection, windowBits);
  }

  feed(hosted: ConnectionHandle, bytes: Uint8Array): void {
    checkStack();
    this.#module.exports.feed(hosted, this.#transfer(bytes));
  }

  keepUpWith(hosted: ConnectionHandle): void {
    while (this.#module.exports.isAhead(hosted)) {
      this.#cancelTurn();
      this.#beginTurn();
      this.#endTurn();
    }
  }

  hangUp(hosted: ConnectionHandle): void {
    this.#module.exports.hangUp(hosted);
  }

  collect(hosted: ConnectionHandle): Buffer | undefined {
    const module = this.#module;
    const size = module.exports.collect(hosted);
    if (size === 0) return undefined;
    // Not from Node's pool, or a stalled stream would keep 8 KiB alive for each small write.
    if (size > 0) this.#latestOutput = module.read(module.exports.outputAt(), size, Buffer.allocUnsafeSlow(size));
    return this.#latestOutput;
  }

  takeSkipped(connection: ConnectionHandle, evenIfFull: boolean): string[] {
    const module = this.#module;
    const size = module.exports.takeSkipped(connection, evenIfFull);
    const start = module.exports.resultAt();
    const names = [];
    for (let at = start, length; at < start + size; at += 4 + length) {
      length = module.uint32(at);
      names.push(module.text(at + 4, length));
    }
    return names;
  }

  unsentBytes(connection: ConnectionHandle): number {
    return this.#module.exports.unsentBytes(connection);
  }

  stats(): CoreStats {
    const module = this.#module;
    const length = module.exports.stats() / 8;
    const start = module.exports.resultAt();
    const [bytesIn = 0, messagesIn = 0, deliveries = 0, bytesOut = 0, bufferedBytes = 0, slowReaders = 0, ...batches] =
      Array.from({ length }, (_, index) => module.double(start + 8 * index));
    return { bytesIn, messagesIn, deliveries, bytesOut, batches, bufferedBytes, slowReaders };
  }

  apply(): void {
    if (this.memory.commands[0] === 0) return;
    checkStack();
    this.#handOverCommands();
    this.#module.exports.apply();
  }

  applyOne(words: number, data: Uint8Array): void {
    checkStack();
    this.#writeCommands(words);
    this.#module.exports.applyOne(words, this.#transfer(data));
  }

  forward(first: number, end: number, connection: ConnectionHandle, access: number): number {
    return this.#module.exports.forward(first, end, connection, access);
  }

  /** The core may stop at any message, so the pieces start small, and little is copied for nothing. */
  forwardBatch(messages: Uint8Array, access: number): number {
    this.wake();
    let done = 0;
    for (let size = FIRST_FORWARDED_BYTES; ; size *= 2) {
      const isLast = done + size >= messages.length;
      const bytes = this.#module.exports.forwardBatch(this.#transfer(messages.subarray(done, done + size)), access);
      done += bytes;
      if (isLast || bytes === 0) return done;
    }
  }

  /** Promises that the handlers settle run between the two halves, so their commands are part of the same turn. */
  wake(): void {
    this.#turn ??= [setImmediate(this.#beginTurn), setImmediate(this.#endTurn)];
  }

  destroy(): void {
    this.#cancelTurn();
    clearTimeout(this.#alarm);
    this.#module = undefined!;
    this.#latestOutput = undefined;
  }

  readonly #beginTurn = (): void => {
    const module = this.#module;
    const count = module.exports.beginTurn();
    if (count === 0) return;
    module.read(this.#addresses.notices, count * NOTICE_BYTES, this.#noticeBytes);
    module.read(this.#addresses.inbox, module.exports.sealedBytes(), this.memory.inbox);
    this.#context.runInAsyncScope(this.#onNotices, undefined, count);
  };

  readonly #endTurn = (): void => {
    this.#handOverCommands();
    this.#latestOutput = undefined;
    const sleepMs = this.#module.exports.endTurn();
    this.#cancelTurn();
    clearTimeout(this.#alarm);
    if (sleepMs === 0) this.wake();
    else if (sleepMs > 0) this.#alarm = setTimeout(() => this.wake(), Math.ceil(sleepMs));
  };

  #cancelTurn(): void {
    this.#turn?.forEach(clearImmediate);
    this.#turn = undefined;
  }

  #handOverCommands(): void {
    const { commands, data, stagedBytes } = this.memory;
    if (commands[0] === 0) return;
    this.#writeCommands(commands[0]!);
    this.#module.write(this.#addresses.data, data.subarray(0, stagedBytes));
    commands[0] = 0;
  }

  /** With the count before them. */
  #writeCommands(words: number): void {
    this.#module.write(this.#addresses.commands, new Uint8Array(this.memory.commands.buffer, 0, 4 * (1 + words)));
  }

  /** Copies the bytes for the next call, and returns their size. */
  #transfer(bytes: Uint8Array): number {
    this.#module.write(this.#module.exports.reserveTransfer(bytes.length), bytes);
    return bytes.length;
  }
}

/**
 * For calls that an application can cause with its stack nearly full. The module shares that stack, and would not survive
 * its overflow, so this throws the `RangeError` beforehand.
 */
function checkStack(): void {
  Reflect.apply(Function.prototype, undefined, STACK_PROBE);
}
