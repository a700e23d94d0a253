const CHUNK_SIZE = 256;
const FIRST_CHUNK_SIZE = 8;
const ENTRY_BYTES = 12;
const CHUNK_BYTES = 400;

export interface SlotOrder {
  /** A number that never contradicts `compare`: the slot with the lower one comes first. */
  keyOf(slot: number): number;
  /** No two records are equal in it. */
  compare(slot: number, other: number): number;
}

/** A sorted run of slots. Their keys lie beside them, so that a search seldom has to look at a record. */
class Chunk {
  readonly keys: Float64Array;
  readonly slots: Int32Array;
  size = 0;

  constructor(capacity: number) {
    const buffer = new ArrayBuffer(capacity * ENTRY_BYTES);
    this.keys = new Float64Array(buffer, 0, capacity);
    this.slots = new Int32Array(buffer, 8 * capacity, capacity);
  }

  get bytes(): number {
    return CHUNK_BYTES + this.slots.length * ENTRY_BYTES;
  }

  /** Moves the entries of `other` from `start` on to its own end. */
  take(other: Chunk, start: number): this {
    this.keys.set(other.keys.subarray(start, other.size), this.size);
    this.slots.set(other.slots.subarray(start, other.size), this.size);
    this.size += other.size - start;
    other.size = start;
    return this;
  }
}

/**
 * A sorted set of slots that knows their ranks: a list of chunks, with a Fenwick tree of their sizes. Adding, removing
 * and finding by rank each take a binary search and at most one move within a chunk.
 */
export class SortedSlots {
  size = 0;
  readonly #order: SlotOrder;
  readonly #onGrowth: (bytes: number) => void;
  /** None is empty. */
  readonly #chunks: Chunk[] = [];
  /** The key of each chunk's last slot. */
  readonly #lastKeys: number[] = [];
  /** Made again when a rank is next needed, if chunks have come or gone. */
  #sums: Int32Array | undefined;
  /** Where the last search ended: a chunk, and a place in it. */
  #chunk = 0;
  #place = 0;

  constructor(order: SlotOrder, onGrowth: (bytes: number) => void) {
    this.#order = order;
    this.#onGrowth = onGrowth;
  }

  /** Does nothing if the slot is there already. */
  add(slot: number): void {
    const key = this.#order.keyOf(slot);
    if (this.#find(slot, slot, key)) return;
    if (this.size === 0) this.#insertChunk(0, new Chunk(FIRST_CHUNK_SIZE));
    this.#makeRoom();
    const chunk = this.#chunks[this.#chunk]!;
    const place = this.#place;
    chunk.keys.copyWithin(place + 1, place, chunk.size);
    chunk.slots.copyWithin(place + 1, place, chunk.size);
    chunk.keys[place] = key;
    chunk.slots[place] = slot;
    this.#resize(this.#chunk, 1);
  }

  /** Does nothing if the slot is not there. The slot `former` must hold the values by which it was added. */
  delete(slot: number, former: number): void {
    if (!this.#find(slot, former, this.#order.keyOf(former))) return;
    const index = this.#chunk;
    const chunk = this.#chunks[index]!;
    chunk.keys.copyWithin(this.#place, this.#place + 1, chunk.size);
    chunk.slots.copyWithin(this.#place, this.#place + 1, chunk.size);
    this.#resize(index, -1);
    if (chunk.size === 0) this.#removeChunk(index);
    else if (chunk.size < CHUNK_SIZE / 4 && !this.#merge(index)) this.#merge(index - 1);
  }

  /**
   * How many slots come before some place in the order: those with a key below `key`, and those with that key for which
   * `isBefore` holds.
   */
  rankOf(key: number, isBefore: (slot: number) => boolean): number {
    this.#search(key, isBefore);
    const sums = this.#getSums();
    let rank = this.#place;
    for (let node = this.#chunk; node > 0; node -= node & -node) rank += sums[node]!;
    return rank;
  }

  /** The slots from rank `start` up to `end`, which must both be from 0 to `size`. */
  slice(start: number, end: number): number[] {
    // oxlint-disable-next-line unicorn/no-new-array -- Growing it would allocate three times as much.
    const slots = new Array<number>(end - start);
    const sums = this.#getSums();
    let index = 0;
    let place = start;
    for (let step = 1 << (31 - Math.clz32(sums.length)); step > 0; step >>= 1) {
      if (index + step < sums.length && sums[index + step]! <= place) place -= sums[(index += step)]!;
    }
    for (let filled = 0; filled < slots.length; index++, place = 0) {
      const chunk = this.#chunks[index]!;
      while (place < chunk.size && filled < slots.length) slots[filled++] = chunk.slots[place++]!;
    }
    return slots;
  }

  /** Searches for the place of the values in `probe`, and returns whether `slot` is there. */
  #find(slot: number, probe: number, key: number): boolean {
    this.#search(key, (other) => other !== slot && this.#order.compare(other, probe) < 0);
    const chunk = this.#chunks[this.#chunk];
    return chunk !== undefined && this.#place < chunk.size && chunk.slots[this.#place] === slot;
  }

  #search(key: number, isBefore: (slot: number) => boolean): void {
    const chunks = this.#chunks;
    const lastKeys = this.#lastKeys;
    let low = 0;
    for (let high = chunks.length - 1; low < high;) {
      const middle = (low + high) >> 1;
      const last = lastKeys[middle]!;
      if (last < key || (last === key && isBefore(chunks[middle]!.slots[chunks[middle]!.size - 1]!))) low = middle + 1;
      else high = middle;
    }
    this.#chunk = low;
    this.#place = low = 0;
    if (chunks.length === 0) return;
    const { keys, slots, size } = chunks[this.#chunk]!;
    for (let high = size; low < high;) {
      const middle = (low + high) >> 1;
      const other = keys[middle]!;
      if (other < key || (other === key && isBefore(slots[middle]!))) low = middle + 1;
      else high = middle;
    }
    this.#place = low;
  }

  /** Makes room for one entry at the place of the last search, which may move to another chunk. */
  #makeRoom(): void {
    const index = this.#chunk;
    const chunk = this.#chunks[index]!;
    if (chunk.size < chunk.slots.length) return;
    if (chunk.size < CHUNK_SIZE) {
      const larger = (this.#chunks[index] = new Chunk(2 * chunk.size).take(chunk, 0));
      return this.#onGrowth(larger.bytes - chunk.bytes);
    }
    // Records often come in ascending order, and then leave full chunks behind.
    const kept = this.#place === CHUNK_SIZE ? CHUNK_SIZE : CHUNK_SIZE / 2;
    this.#insertChunk(index + 1, new Chunk(CHUNK_SIZE).take(chunk, kept));
    this.#lastKeys[index] = chunk.keys[kept - 1]!;
    if (this.#place < kept) return;
    this.#chunk++;
    this.#place -= kept;
  }

  /** Moves the next chunk into the one at `index`, if they leave room to spare. */
  #merge(index: number): boolean {
    if (index < 0 || index + 1 >= this.#chunks.length) return false;
    const [chunk, next] = [this.#chunks[index]!, this.#chunks[index + 1]!];
    if (chunk.size + next.size > 0.75 * CHUNK_SIZE) return false;
    chunk.take(next, 0);
    this.#lastKeys[index] = this.#lastKeys[index + 1]!;
    this.#removeChunk(index + 1);
    return true;
  }

  #resize(index: number, change: number): void {
    const chunk = this.#chunks[index]!;
    this.size += change;
    if ((chunk.size += change) > 0) this.#lastKeys[index] = chunk.keys[chunk.size - 1]!;
    const sums = this.#sums;
    if (sums) for (let node = index + 1; node < sums.length; node += node & -node) sums[node]! += change;
  }

  #insertChunk(index: number, chunk: Chunk): void {
    this.#chunks.splice(index, 0, chunk);
    this.#lastKeys.splice(index, 0, chunk.keys[Math.max(0, chunk.size - 1)]!);
    this.#sums = undefined;
    this.#onGrowth(chunk.bytes);
  }

  #removeChunk(index: number): void {
    this.#onGrowth(-this.#chunks.splice(index, 1)[0]!.bytes);
    this.#lastKeys.splice(index, 1);
    this.#sums = undefined;
  }

  #getSums(): Int32Array {
    if (this.#sums) return this.#sums;
    const sums = new Int32Array(this.#chunks.length + 1);
    for (let node = 1; node < sums.length; node++) {
      sums[node]! += this.#chunks[node - 1]!.size;
      if (node + (node & -node) < sums.length) sums[node + (node & -node)]! += sums[node]!;
    }
    return (this.#sums = sums);
  }
}
