// Encodes what an application gives as plain MessagePack. msgpackr's encoder offers no way to see an object before it is
// written, so it ignores `toJSON` on plain objects, and writes `{}` for a `Blob` or for a `Map` from another realm. For
// decoded values both give the same bytes, which entity tags depend on.

const BLOCK_BYTES = 16 * 1024;
/** Room for any header, number or date. */
const SCALAR_BYTES = 16;
/** Below this length, a loop encodes a string faster than the platform's encoder is set up. */
const SHORT_TEXT = 64;

const utf8 = new TextEncoder();
/** The types that `warnOfChange` has warned of. */
const warnedTypes = new Set<string>();

/** Writes values one after another into blocks of memory, and never overwrites an earlier result. */
export class ValueEncoder {
  readonly #allowsHidden: boolean;
  #bytes: Uint8Array = new Uint8Array(0);
  #view: DataView = new DataView(this.#bytes.buffer);
  /** In Node, the same memory as a `Buffer`, which is allocated without being zeroed, and encodes text faster. */
  #buffer: Buffer | undefined;
  /** Where the value that is being written starts. */
  #start = 0;
  #at = 0;

  /** With `allowsHidden`, an object whose content cannot be read is written as its own fields, and not refused. */
  constructor(allowsHidden = false) {
    this.#allowsHidden = allowsHidden;
  }

  /** Throws a `TypeError` for what cannot be sent, and a `RangeError` for a cycle. */
  encode(value: unknown): Uint8Array {
    this.#start = this.#at;
    this.#value(value);
    return this.#bytes.subarray(this.#start, this.#at);
  }

  #value(value: unknown): void {
    if (typeof value === 'string') return this.#string(value);
    this.#reserve(SCALAR_BYTES);
    if (typeof value === 'number') this.#number(value);
    else if (typeof value === 'boolean') this.#bytes[this.#at++] = value ? 0xc3 : 0xc2;
    else if (value === null || value === undefined) this.#bytes[this.#at++] = 0xc0;
    else if (typeof value === 'bigint') this.#bigint(value);
    else if (typeof value === 'symbol') throw new TypeError('it has a symbol');
    else if (typeof (value as Serializable).toJSON === 'function' && !keepsItsType(value)) this.#converted(value);
    else this.#object(value);
  }

  #converted(value: object): void {
    const json = (value as Serializable).toJSON!();
    // `toJSON() { const { secret, ...rest } = this; return rest; }` copies the method itself into its result.
    const isCopy = typeof json === 'object' && json !== null && !Array.isArray(json) && Object.hasOwn(json, 'toJSON');
    if (isCopy && (json as Serializable).toJSON === (value as Serializable).toJSON) {
      this.#fields(
        json,
        Object.keys(json).filter((key) => key !== 'toJSON'),
      );
    } else if (json === value) this.#object(value);
    else this.#value(json);
  }

  #object(value: object): void {
    if (Array.isArray(value)) this.#list(value);
    else if (value.constructor === Object && !(Symbol.toStringTag in value)) this.#fields(value, Object.keys(value));
    else if (ArrayBuffer.isView(value)) this.#binary(value);
    else this.#instance(value);
  }

  /** Goes by the object's tag, since `instanceof` fails for objects from an iframe or from outside Jest's sandbox. */
  #instance(value: object): void {
    const type = value instanceof Error ? 'Error' : typeOf(value);
    if (type === 'Date') return this.#date((value as Date).getTime());
    if (type === 'Set') return this.#list([...(value as Set<unknown>)]);
    if (type === 'Map') return this.#entries([...(value as Map<unknown, unknown>)]);
    if (type.endsWith('ArrayBuffer')) return this.#binary(new Uint8Array(value as ArrayBuffer));
    if (type === 'RegExp' || type === 'Error') warnOfChange(type, 'a list');
    if (type === 'RegExp') return this.#list([(value as RegExp).source, (value as RegExp).flags]);
    if (type === 'Error') {
      const { name, message, cause, errors } = value as AggregateError;
      return this.#list(name === 'AggregateError' ? [name, message, cause, errors] : [name, message, cause]);
    }
    if (/^(?:Number|String|Boolean|BigInt)$/.test(type)) return this.#value(value.valueOf());
    if (typeof value === 'function') return this.#value(null);

    const keys = Object.keys(value);
    if (!this.#allowsHidden && hidesContent(value, type, keys)) {
      const name = type === 'Object' ? value.constructor.name : type;
      throw new TypeError(`it has a ${name}, whose content cannot be read: convert that to bytes or plain data first`);
    }
    this.#fields(value, keys);
  }

  #list(items: readonly unknown[]): void {
    const { length } = items;
    this.#containerHead(0x90, 0xdc, length);
    for (let index = 0; index < length; index++) this.#value(items[index]);
  }

  #fields(object: object, keys: readonly string[]): void {
    this.#containerHead(0x80, 0xde, keys.length);
    for (const key of keys) {
      this.#string(key);
      this.#value(object[key as keyof object]);
    }
  }

  #entries(entries: readonly (readonly [unknown, unknown])[]): void {
    this.#containerHead(0x80, 0xde, entries.length);
    for (const [key, value] of entries) {
      this.#value(key);
      this.#value(value);
    }
  }

  #containerHead(fixedTag: number, sizedTag: number, count: number): void {
    if (count < 16) this.#bytes[this.#at++] = fixedTag | count;
    else if (count < 2 ** 16) this.#tagged(sizedTag, 2, count);
    else this.#tagged(sizedTag + 1, 4, count);
  }

  #number(value: number): void {
    if (value >>> 0 === value) {
      if (value < 0x80) this.#bytes[this.#at++] = value;
      else this.#unsigned(0xcc, value);
    } else if (value >> 0 === value) {
      if (value >= -0x20) this.#bytes[this.#at++] = value;
      else if (value >= -0x80) this.#tagged(0xd0, 1, value);
      else if (value >= -0x8000) this.#tagged(0xd1, 2, value);
      else this.#tagged(0xd2, 4, value);
    } else {
      this.#bytes[this.#at] = 0xcb;
      this.#view.setFloat64(this.#at + 1, value);
      this.#at += 9;
    }
  }

  #bigint(value: bigint): void {
    const isSigned = BigInt.asIntN(64, value) === value;
    if (!isSigned && BigInt.asUintN(64, value) !== value) throw new TypeError('it has an integer of over 64 bits');
    this.#bytes[this.#at] = isSigned ? 0xd3 : 0xcf;
    this.#view.setBigInt64(this.#at + 1, value);
    this.#at += 9;
  }

  /** Writes the shortest of the three forms of a timestamp. An invalid date gets a fourth, which nodes refuse. */
  #date(time: number): void {
    const seconds = Math.floor(time / 1000);
    const nanoseconds = (time - seconds * 1000) * 1e6;
    if (Number.isNaN(time)) {
      this.#tagged(0xd4, 2, 0xffff);
    } else if (nanoseconds === 0 && seconds >>> 0 === seconds) {
      this.#bytes[this.#at++] = 0xd6;
      this.#tagged(0xff, 4, seconds);
    } else if (seconds >= 0 && seconds < 2 ** 34) {
      this.#bytes[this.#at++] = 0xd7;
      this.#tagged(0xff, 4, nanoseconds * 4 + Math.floor(seconds / 2 ** 32));
      this.#view.setUint32(this.#at, seconds);
      this.#at += 4;
    } else {
      this.#tagged(0xc7, 1, 12);
      this.#tagged(0xff, 4, nanoseconds);
      this.#view.setBigInt64(this.#at, BigInt(seconds));
      this.#at += 8;
    }
  }

  #binary(view: ArrayBufferView): void {
    if (!(view instanceof Uint8Array) && !/^(?:Uint8|DataView)/.test(typeOf(view))) warnOfChange(typeOf(view), 'bytes');
    const length = view.byteLength;
    this.#reserve(SCALAR_BYTES + length);
    this.#unsigned(0xc4, length);
    this.#bytes.set(view instanceof Uint8Array ? view : new Uint8Array(view.buffer, view.byteOffset, length), this.#at);
    this.#at += length;
  }

  /** Leaves room for the header that ASCII would need, and moves any other text that turns out to need a longer one. */
  #string(text: string): void {
    const { length } = text;
    this.#reserve(SCALAR_BYTES + 3 * length);
    const bytes = this.#bytes;
    const start = this.#at + stringHeadBytes(length);
    const end = length < SHORT_TEXT ? writeText(text, bytes, start) : this.#longText(text, start);
    const size = end - start;
    if (size < 32) {
      bytes[this.#at++] = 0xa0 | size;
    } else {
      const movedStart = this.#at + stringHeadBytes(size);
      if (movedStart !== start) bytes.copyWithin(movedStart, start, end);
      this.#unsigned(0xd9, size);
    }
    this.#at += size;
  }

  /** Returns where the text ends. A polyfill of `TextEncoder` may lack `encodeInto`. */
  #longText(text: string, start: number): number {
    if (this.#buffer) return start + this.#buffer.write(text, start);
    if (!utf8.encodeInto) return writeText(text, this.#bytes, start);
    return start + utf8.encodeInto(text, this.#bytes.subarray(start)).written;
  }

  /** Writes `value` in 1, 2 or 4 bytes, after `firstTag` or one of the two tags that follow it. */
  #unsigned(firstTag: number, value: number): void {
    if (value < 2 ** 8) this.#tagged(firstTag, 1, value);
    else if (value < 2 ** 16) this.#tagged(firstTag + 1, 2, value);
    else this.#tagged(firstTag + 2, 4, value);
  }

  #tagged(tag: number, width: 1 | 2 | 4, value: number): void {
    const at = this.#at;
    this.#bytes[at] = tag;
    if (width === 1) this.#bytes[at + 1] = value;
    else if (width === 2) this.#view.setUint16(at + 1, value);
    else this.#view.setUint32(at + 1, value);
    this.#at = at + 1 + width;
  }

  #reserve(count: number): void {
    if (this.#at + count > this.#bytes.length) this.#moveToNewBlock(count);
  }

  #moveToNewBlock(count: number): void {
    const written = this.#bytes.subarray(this.#start, this.#at);
    const needed = written.length + count;
    // Several values of this size fit the block, unless they are huge.
    const size = Math.max(BLOCK_BYTES, needed < 2 ** 22 ? 4 * needed : needed + written.length);
    if (typeof Buffer !== 'undefined') this.#buffer = Buffer.allocUnsafeSlow(size);
    this.#bytes = new Uint8Array(this.#buffer?.buffer ?? new ArrayBuffer(size));
    this.#view = new DataView(this.#bytes.buffer);
    this.#bytes.set(written);
    this.#start = 0;
    this.#at = written.length;
  }
}

interface Serializable {
  readonly toJSON?: () => unknown;
}

function typeOf(value: object): string {
  return Object.prototype.toString.call(value).slice(8, -1);
}

/** Released programs may rely on these conversions, so they are not refused. */
function warnOfChange(type: string, result: string): void {
  if (warnedTypes.has(type)) return;
  warnedTypes.add(type);
  console.warn(`Millrace: each ${type} in a value arrives as ${result}. Convert it to plain data first`);
}

/** Bytes and dates have a `toJSON` only because JSON lacks them. One that a subclass of `Date` defines does count. */
function keepsItsType(value: object): boolean {
  const { toJSON } = value as Serializable;
  if (toJSON === Date.prototype.toJSON || ArrayBuffer.isView(value)) return true;
  if (typeOf(value) !== 'Date') return false;
  // Finds `Date.prototype` of the date's own realm, which is the last prototype that has `getTime`.
  let prototype = value;
  while ('getTime' in Object.getPrototypeOf(prototype)) prototype = Object.getPrototypeOf(prototype) as object;
  return toJSON === (prototype as Serializable).toJSON;
}

/** Whether the object is one of the platform's, such as a `Blob`, or has nothing but getters to show its content. */
function hidesContent(value: object, type: string, keys: readonly string[]): boolean {
  if (type !== 'Object') return keys.length === 0 || type in globalThis;
  if (keys.length > 0) return false;
  const members = Object.entries(Object.getOwnPropertyDescriptors(Object.getPrototypeOf(value) ?? {}));
  return members.some(([key, member]) => 'get' in member && key !== '__proto__');
}

function stringHeadBytes(size: number): number {
  return size < 32 ? 1 : size < 2 ** 8 ? 2 : size < 2 ** 16 ? 3 : 5;
}

/** Writes UTF-8 as `TextEncoder` does, with U+FFFD for half a surrogate pair, and returns where it ends. */
function writeText(text: string, bytes: Uint8Array, start: number): number {
  let at = start;
  for (let index = 0; index < text.length; index++) {
    let code = text.charCodeAt(index);
    if (code < 0x80) {
      bytes[at++] = code;
      continue;
    }
    if (code >= 0xd800 && code < 0xe000) {
      code = text.codePointAt(index)!;
      if (code > 0xffff) index++;
      else code = 0xfffd;
    }
    if (code < 0x800) {
      bytes[at++] = 0xc0 | (code >> 6);
    } else {
      if (code > 0xffff) bytes[at++] = 0xf0 | (code >> 18);
      bytes[at++] = code > 0xffff ? 0x80 | ((code >> 12) & 0x3f) : 0xe0 | (code >> 12);
      bytes[at++] = 0x80 | ((code >> 6) & 0x3f);
    }
    bytes[at++] = 0x80 | (code & 0x3f);
  }
  return at;
}
