import { readFileSync, writeSync } from 'node:fs';
import { constants, deflateRawSync, inflateRawSync } from 'node:zlib';
import { messageOf, MillraceError } from '../../protocol/errors.ts';

const PAGE_BYTES = 64 * 1024;
/** All that 32-bit addresses reach, less a page, so that the end of the heap has an address too. */
const MAX_MEMORY_BYTES = 2 ** 32 - PAGE_BYTES;

/** The functions of native/wasm/binding.cc. Those without a comment are the methods of `Hub` there or here. */
interface Exports {
  create(...settingsAndSizes: number[]): void;
  /** The parts of `Hub::Memory`, which never move. */
  inboxAt(): number;
  inboxBytes(): number;
  noticesAt(): number;
  noticeWords(): number;
  dataAt(): number;
  commandsAt(): number;
  /** Where to put the bytes for the next call that takes a `size`. */
  reserveTransfer(size: number): number;
  beginTurn(): number;
  sealedBytes(): number;
  /** Returns the milliseconds until the next turn is due, or -1. */
  endTurn(): number;
  isAhead(hosted: number): number;
  host(format: number): number;
  compress(connection: number, windowBits: number): void;
  feed(hosted: number, size: number): void;
  hangUp(hosted: number): void;
  /** Returns the size of the output at `outputAt`, or -1 if it is the same as the last output of this turn. */
  collect(hosted: number): number;
  outputAt(): number;
  /** Returns the size of the list at `resultAt`. Each name in it follows four bytes of length. */
  takeSkipped(connection: number, evenIfFull: boolean): number;
  /** Returns the size of the doubles at `resultAt`. */
  stats(): number;
  resultAt(): number;
  unsentBytes(connection: number): number;
  apply(): void;
  applyOne(words: number, size: number): void;
  forward(first: number, end: number, connection: number, access: number): number;
  forwardBatch(size: number, access: number): number;
}

let compiled: WebAssembly.Module | undefined;

/**
 * One instance of the WebAssembly module, with memory of its own, and the functions of native/wasm/imports.h for it.
 * Any call into it may grow the memory, which detaches all views, so only this class has one. Its methods take addresses
 * as WebAssembly gives them, which is negative from 2 GiB on.
 */
export class PortableModule {
  readonly exports: Exports;
  readonly #memory: WebAssembly.Memory;
  #bytes: Buffer;
  #heapEnd: number;
  #inflated: Buffer | undefined;

  constructor(wakeLoop: () => void) {
    const env = {
      wakeLoop,
      nowMs: () => performance.now(),
      extendHeap: (bytes: number) => this.#extendHeap(bytes >>> 0),
      fail: (message: number) => {
        throw new Error(this.text(message, this.#bytes.indexOf(0, message >>> 0) - (message >>> 0)));
      },
      zlibDeflate: this.#deflate.bind(this),
      zlibInflate: this.#inflate.bind(this),
      takeInflated: (output: number) => {
        this.write(output, this.#inflated!);
        this.#inflated = undefined;
      },
    };
    const { memory, _initialize, create, ...functions } = instantiate({ env });
    this.#memory = memory as WebAssembly.Memory;
    this.#bytes = Buffer.from(this.#memory.buffer);
    this.#heapEnd = this.#bytes.length;
    (_initialize as () => void)();
    const guarded = Object.entries(functions).map(([name, call]) => [name, endingOnError(call as Call)]);
    // If `create` fails, the instance is simply never used.
    this.exports = { ...Object.fromEntries(guarded), create } as Exports;
  }

  write(address: number, bytes: Uint8Array): void {
    this.#bytes.set(bytes, address >>> 0);
  }

  /** Fills the start of `target` with `size` bytes, and returns it. */
  read<Target extends Uint8Array>(address: number, size: number, target: Target): Target {
    target.set(this.#view(address, size));
    return target;
  }

  text(address: number, size: number): string {
    return this.#bytes.toString('utf8', address >>> 0, (address >>> 0) + size);
  }

  uint32(address: number): number {
    return this.#bytes.readUInt32LE(address >>> 0);
  }

  double(address: number): number {
    return this.#bytes.readDoubleLE(address >>> 0);
  }

  #view(address: number, size: number): Uint8Array {
    return new Uint8Array(this.#bytes.buffer, address >>> 0, size);
  }

  #extendHeap(bytes: number): number {
    const start = this.#heapEnd;
    const size = this.#bytes.length;
    this.#heapEnd += bytes;
    if (this.#heapEnd <= size) return start;
    try {
      // Growing is slow, and may start a garbage collection, so it goes in steps of a quarter.
      const wanted = Math.max(this.#heapEnd, Math.min(1.25 * size, MAX_MEMORY_BYTES));
      if (wanted > MAX_MEMORY_BYTES) throw new RangeError('its addresses have 32 bits');
      this.#memory.grow(Math.ceil((wanted - size) / PAGE_BYTES));
    } catch (error) {
      const mebibytes = Math.ceil(this.#heapEnd / 2 ** 20);
      const problem = `WebAssembly cannot have ${mebibytes} MiB of memory (${messageOf(error)})`;
      throw new MillraceError('UNAVAILABLE', `${problem}: lower limits.bufferedBytes or limits.batchBytes`, {
        cause: error,
      });
    }
    this.#bytes = Buffer.from(this.#memory.buffer);
    return start;
  }

  #deflate(input: number, size: number, output: number, room: number, level: number, windowBits: number): number {
    const deflated = deflateRawSync(this.#view(input, size), {
      level,
      windowBits,
      finishFlush: constants.Z_SYNC_FLUSH,
    });
    if (deflated.length >= room) return 0;
    this.write(output, deflated);
    return deflated.length;
  }

  #inflate(input: number, size: number, limit: number): number {
    try {
      const options = { maxOutputLength: limit, finishFlush: constants.Z_SYNC_FLUSH };
      this.#inflated = inflateRawSync(this.#view(input, size), options);
      return this.#inflated.length;
    } catch (error) {
      return (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? limit + 1 : -1;
    }
  }
}

function instantiate(imports: WebAssembly.Imports): WebAssembly.Exports {
  try {
    compiled ??= new WebAssembly.Module(readFileSync(new URL('../../../wasm/millrace.wasm', import.meta.url)));
    return new WebAssembly.Instance(compiled, imports).exports;
  } catch (cause) {
    const message = `The portable core cannot be loaded (${messageOf(cause)}): build the native one with "npx millrace build"`;
    throw new MillraceError('UNAVAILABLE', message, { cause });
  }
}

type Call = (...numbers: number[]) => number;

/** An exception leaves the C++ code halfway through its work. So it ends the process, as it does in the native core. */
function endingOnError(call: Call): Call {
  return (...numbers) => {
    try {
      return call(...numbers);
    } catch (error) {
      writeSync(2, `Millrace's portable core has failed: ${messageOf(error)}\n`);
      return process.exit(1);
    }
  };
}
