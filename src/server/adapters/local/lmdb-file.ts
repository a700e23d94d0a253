import { closeSync, fstatSync, openSync, readSync } from 'node:fs';
import { MillraceError } from '../../../protocol/errors.ts';

export const TABLE_FILE = 'data.mdb';
export const PAGE_BYTES = 8192;

/** The size of a pointer here, which LMDB also gives to the numbers of pages and transactions. */
export const WORD = ['arm', 'ia32'].includes(process.arch) ? 4 : 8;

// The layout of LMDB's data version 2 on a little-endian machine, from mdb.c in the lmdb package.
const MAGIC = 0xbeefc0de;
const pageHead = (word: number): number => 2 * word + 8;
const PAGE_HEAD = pageHead(WORD);
const PAGE_AT = { txn: WORD, kind: 2 * WORD + 2, lower: 2 * WORD + 4, upper: 2 * WORD + 6, pageCount: 2 * WORD + 4 };
const NODE_HEAD = 8;
const [BRANCH, LEAF, OVERFLOW, META] = [1, 2, 4, 8];
const [BIG_DATA, SUB_DATABASE] = [1, 2];
const DATABASE = { bytes: 8 + 5 * WORD, rootAt: 8 + 4 * WORD };
/** Where a header describes its two databases: the list of free pages, and then the main tree. */
const DATABASES_AT = PAGE_HEAD + 8 + 2 * WORD;
const META_AT = {
  magic: PAGE_HEAD,
  version: PAGE_HEAD + 4,
  pageBytes: DATABASES_AT,
  freeRoot: DATABASES_AT + DATABASE.rootAt,
  mainRoot: DATABASES_AT + DATABASE.bytes + DATABASE.rootAt,
  lastPage: DATABASES_AT + 2 * DATABASE.bytes,
  txn: DATABASES_AT + 2 * DATABASE.bytes + WORD,
};
const MAX_DEPTH = 32;
/** A header that claims this much more than the file has is damaged, and LMDB might fail to map it. */
const MAX_UNWRITTEN_BYTES = 2 ** 36;

/** A row, whose bytes are at `at` in the file. */
export interface FileRow {
  readonly key: Buffer;
  readonly at: number;
  readonly length: number;
}

/** A damaged place. If rows are lost with it, their keys are from `low` on and before `high`. */
export interface TableDamage {
  readonly place: string;
  readonly low?: Buffer | undefined;
  readonly high?: Buffer | undefined;
  readonly losesRows: boolean;
}

interface Node extends FileRow {
  readonly flags: number;
  /** The page that a branch's node points to, or the first page of a large row. */
  readonly child: number;
}

/**
 * Reads `data.mdb` without LMDB, which trusts the file and ends the process with a signal if it is damaged. Every
 * offset is checked, and nothing is written. Damage goes to `onDamage`, and the read goes on past it.
 */
export class LmdbFile {
  readonly size: number;
  /** The size that the header gives. LMDB may leave free pages at the end unwritten, so the file can be shorter. */
  statedSize = 0;
  readonly #fd: number;
  readonly #onDamage: (damage: TableDamage) => void;
  #freeRoot: number | undefined;
  #root: number | undefined;
  #txn = Infinity;

  constructor(path: string, onDamage: (damage: TableDamage) => void) {
    this.#onDamage = onDamage;
    this.#fd = openSync(path, 'r');
    try {
      this.size = fstatSync(this.#fd).size;
      this.#readHeaders();
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** The rows in order, from the page on which `start` would be. */
  rows(start?: Buffer): Iterable<FileRow> {
    return this.#tree(this.#root, true, start);
  }

  /** Checks the pages that a lookup of `key` reads. */
  checkPathTo(key: Buffer): void {
    for (const row of this.rows(key)) if (row.key.compare(key) >= 0) return;
  }

  /** Checks the pages of the list of free pages, which LMDB reads when it writes. */
  checkFreeList(): void {
    Array.from(this.#tree(this.#freeRoot, false));
  }

  /**
   * The rows in the lost ranges that can be found on any page, for when the pages that led to them are gone. Freed pages
   * keep their contents, so these rows may be out of date. A newer page hides the older ones' rows in its range.
   */
  *strayRows(lost: readonly TableDamage[]): Generator<FileRow> {
    if (lost.length === 0) return;
    const isLost = ({ key }: FileRow): boolean => lost.some(({ low, high }) => isWithin(key, low, high));
    const pages: { number: number; txn: number }[] = [];
    for (let number = 2; number < this.size / PAGE_BYTES; number++) {
      const page = this.#page(number, Infinity);
      // LMDB's own trees have zero bytes in their keys.
      if (page?.isLeaf && page.nodes.every(({ key }) => !key.includes(0)) && page.nodes.some(isLost)) {
        pages.push({ number, txn: page.txn });
      }
    }
    const covered: [first: string, last: string][] = [];
    for (const { number, txn } of pages.toSorted((a, b) => b.txn - a.txn)) {
      const { nodes } = this.#page(number, Infinity)!;
      const keys = nodes.map(({ key }) => key.toString('latin1'));
      const newer = covered.filter(([first, last]) => first <= keys.at(-1)! && last >= keys[0]!);
      for (const [index, node] of nodes.entries()) {
        const isHidden = newer.some(([first, last]) => first <= keys[index]! && keys[index]! <= last);
        if (!isHidden && node.flags !== SUB_DATABASE && isLost(node) && this.#hasBytes(node, txn)) yield node;
      }
      covered.push([keys[0]!, keys.at(-1)!]);
    }
  }

  /** The result is shorter than `length` if the file ends first. */
  read({ at, length }: Omit<FileRow, 'key'>): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, at < this.size ? readSync(this.#fd, bytes, 0, length, at) : 0);
  }

  close(): void {
    closeSync(this.#fd);
  }

  #readHeaders(): void {
    const headers = [0, 1].map((number) => this.read({ at: number * PAGE_BYTES, length: PAGE_BYTES }));
    const otherWord = WORD === 8 ? 4 : 8;
    if (headers.every((header) => header.length === PAGE_BYTES && header.readUInt32LE(pageHead(otherWord)) === MAGIC)) {
      const advice = 'run "millrace export" on it there, and "millrace import" here';
      throw new MillraceError('UNAVAILABLE', `${TABLE_FILE} was written by a ${8 * otherWord}-bit system: ${advice}`);
    }
    const bad = headers.findIndex((header) => !isHeader(header));
    const txns = bad < 0 ? headers.map((header) => numberAt(header, META_AT.txn)) : [];
    // The headers are written in turn. LMDB would silently go back to the older one, and lose the last transaction.
    if (bad >= 0 || Math.abs(txns[0]! - txns[1]!) > 1) return this.#report(Math.max(bad, 0), true);
    this.#txn = Math.max(...txns);
    const header = headers[txns.indexOf(this.#txn)]!;
    this.statedSize = (numberAt(header, META_AT.lastPage) + 1) * PAGE_BYTES;
    if (this.statedSize > this.size + MAX_UNWRITTEN_BYTES) return this.#report(txns.indexOf(this.#txn), true);
    this.#freeRoot = rootAt(header, META_AT.freeRoot);
    // The main tree has one row, which describes the tree of the table's rows.
    for (const row of this.#tree(rootAt(header, META_AT.mainRoot), true)) {
      const isValid = row.flags === SUB_DATABASE && row.length === DATABASE.bytes && row.key.includes('records');
      if (isValid) this.#root = rootAt(this.read(row), DATABASE.rootAt);
      else this.#report(Math.floor(row.at / PAGE_BYTES), true);
    }
  }

  /** `hasRows` is false for the list of free pages, whose keys are numbers and do not sort as bytes. */
  *#tree(root: number | undefined, hasRows: boolean, start?: Buffer): Generator<Node> {
    type Subtree = {
      number: number;
      maxTxn: number;
      depth: number;
      low?: Buffer | undefined;
      high?: Buffer | undefined;
    };
    const pending: Subtree[] = root === undefined ? [] : [{ number: root, maxTxn: this.#txn, depth: 0 }];
    for (let next; (next = pending.pop());) {
      const { number, maxTxn, depth, low, high } = next;
      const page = depth < MAX_DEPTH && number * PAGE_BYTES < this.statedSize && this.#page(number, maxTxn);
      // The first key of a branch is unused.
      const keys = page && hasRows ? page.nodes.slice(page.isLeaf ? 0 : 1).map(({ key }) => key) : [];
      const isInOrder = keys.every((key, index) => isWithin(key, low, keys[index + 1] ?? high));
      if (!page || !isInOrder) {
        this.#report(number, hasRows, low, high);
      } else if (page.isLeaf) {
        for (const node of page.nodes) {
          if (this.#hasBytes(node, page.txn)) yield node;
          else this.#report(node.child, hasRows, node.key, Buffer.concat([node.key, Buffer.of(0)]));
        }
      } else {
        for (const [index, { child }] of [...page.nodes.entries()].toReversed()) {
          const range = { low: keys[index - 1] ?? low, high: keys[index] ?? high };
          if (start && range.high && range.high.compare(start) <= 0) break;
          pending.push({ number: child, maxTxn: page.txn, depth: depth + 1, ...range });
        }
      }
    }
  }

  /** A branch or a leaf, unless it is damaged. A page is never newer than the one that points to it. */
  #page(number: number, maxTxn: number): { isLeaf: boolean; txn: number; nodes: Node[] } | undefined {
    const page = this.read({ at: number * PAGE_BYTES, length: PAGE_BYTES });
    if (page.length < PAGE_BYTES || numberAt(page, 0) !== number || numberAt(page, PAGE_AT.txn) > maxTxn)
      return undefined;
    const kind = page[PAGE_AT.kind];
    const [lower, upper] = [page.readUInt16LE(PAGE_AT.lower), page.readUInt16LE(PAGE_AT.upper)];
    if ((kind !== BRANCH && kind !== LEAF) || lower < 2 || lower % 2 || lower > upper) return undefined;
    if (PAGE_HEAD + upper > PAGE_BYTES) return undefined;
    const nodes: Node[] = [];
    for (let pointer = PAGE_HEAD; pointer < PAGE_HEAD + lower; pointer += 2) {
      const at = PAGE_HEAD + page.readUInt16LE(pointer);
      if (at < PAGE_HEAD + upper || at + NODE_HEAD > PAGE_BYTES) return undefined;
      const [length, flags] = [page.readUInt32LE(at), page.readUInt16LE(at + 4)];
      const keyEnd = at + NODE_HEAD + page.readUInt16LE(at + 6);
      const isBig = kind === LEAF && flags === BIG_DATA;
      if (keyEnd + (kind === BRANCH ? 0 : isBig ? WORD : length) > PAGE_BYTES) return undefined;
      if (kind === LEAF && flags > SUB_DATABASE) return undefined;
      const child = isBig ? numberAt(page, keyEnd) : length + (WORD === 8 ? flags * 2 ** 32 : 0);
      const bytesAt = isBig ? child * PAGE_BYTES + PAGE_HEAD : number * PAGE_BYTES + keyEnd;
      nodes.push({ key: page.subarray(at + NODE_HEAD, keyEnd), at: bytesAt, length, flags, child });
    }
    return { isLeaf: kind === LEAF, txn: numberAt(page, PAGE_AT.txn), nodes };
  }

  /** Whether the pages that a large row has to itself are there. */
  #hasBytes({ flags, child, at, length }: Node, maxTxn: number): boolean {
    if (flags !== BIG_DATA) return true;
    if (at + length > this.size) return false;
    const head = this.read({ at: at - PAGE_HEAD, length: PAGE_HEAD });
    const isLongEnough = head.readUInt32LE(PAGE_AT.pageCount) * PAGE_BYTES >= PAGE_HEAD + length;
    return (
      numberAt(head, 0) === child &&
      numberAt(head, PAGE_AT.txn) <= maxTxn &&
      head[PAGE_AT.kind] === OVERFLOW &&
      isLongEnough
    );
  }

  #report(page: number, losesRows: boolean, low?: Buffer, high?: Buffer): void {
    const cut =
      this.size < Math.max(this.statedSize, 2 * PAGE_BYTES) ? `, which is cut short at ${this.size} bytes` : '';
    this.#onDamage({ place: `${TABLE_FILE}${cut}, at offset ${page * PAGE_BYTES}`, low, high, losesRows });
  }
}

function isHeader(page: Buffer): boolean {
  if (page.length < PAGE_BYTES || !(page.readUInt16LE(PAGE_AT.kind) & META)) return false;
  const isLmdb = page.readUInt32LE(META_AT.magic) === MAGIC && page.readUInt16LE(META_AT.version) === 2;
  return isLmdb && page.readUInt32LE(META_AT.pageBytes) === PAGE_BYTES;
}

function isWithin(key: Buffer, low: Buffer | undefined, high: Buffer | undefined): boolean {
  return (!low || key.compare(low) >= 0) && (!high || key.compare(high) < 0);
}

function numberAt(bytes: Buffer, at: number): number {
  return bytes.readUInt32LE(at) + (WORD === 8 ? bytes.readUInt32LE(at + 4) * 2 ** 32 : 0);
}

/** An empty tree has no root. */
function rootAt(bytes: Buffer, at: number): number | undefined {
  return bytes.subarray(at, at + WORD).every((byte) => byte === 0xff) ? undefined : numberAt(bytes, at);
}
