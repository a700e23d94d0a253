import type { Work } from '../../../support/slices.ts';
import { COSTS } from '../index/change-steps.ts';
import type { Column } from '../index/column.ts';
import type { Partition, PartitionListener } from '../index/partition.ts';
import type { Predicate } from '../index/predicate.ts';
import { Resource } from '../index/resource.ts';
import { FORMER } from '../index/table.ts';

/** Up to this many new members are offered every change, which saves building the tree again for each. */
const MAX_UNPLACED = 8;

// The numbers of a node of the tree: the extremes of its members' keys.
const MIN_LOW = 0;
const MAX_LOW = 1;
const MIN_HIGH = 2;
const MAX_HIGH = 3;
const MIN_FIRST = 4;
const MAX_LAST = 5;
const MAX_REACH = 6;
const NODE_SIZE = 7;
const EMPTY_NODE = [Infinity, -Infinity, Infinity, -Infinity, Infinity, -Infinity, -Infinity];

/** A window's place in a partition, in terms of sort keys. */
export interface TreeMember extends PartitionListener {
  /** The keys of its range, which never change. Without one they are infinite. */
  readonly lowKey: number;
  readonly highKey: number;
  readonly offset: number;
  /** It is told of a record that moves into, out of, within or across the part of the order between these keys. */
  readonly firstKey: number;
  readonly lastKey: number;
  /** It is told of a record that enters or leaves its filter, anywhere in the order up to this key. */
  readonly reachKey: number;
  /** Belongs to the tree: the member's node, or 0. */
  leaf: number;
}

/**
 * Finds the windows that a write may affect, among those of one partition whose ranges are on one column. It is a
 * bounding volume hierarchy: a binary tree in an array, whose leaves are sorted by range and offset, and whose nodes hold
 * the extremes of their leaves. A search skips each node that the write cannot concern.
 */
export class CursorTree implements PartitionListener {
  size = 0;
  readonly #partition: Partition;
  readonly #rangeColumn: Column | undefined;
  #unplaced: TreeMember[] = [];
  /** A member that has been removed leaves a hole. */
  #leaves: (TreeMember | undefined)[] = [];
  /** The root is node 1, and the leaves start at this one. */
  #firstLeaf = 1;
  #nodes: Float64Array | undefined;

  constructor(partition: Partition, rangeColumn: Column | undefined) {
    this.#partition = partition;
    this.#rangeColumn = rangeColumn;
  }

  add(member: TreeMember): void {
    this.size++;
    this.#unplaced.push(member);
  }

  delete(member: TreeMember): void {
    this.size--;
    if (member.leaf === 0) return void this.#unplaced.splice(this.#unplaced.indexOf(member), 1);
    this.#leaves[member.leaf - this.#firstLeaf] = undefined;
    this.#nodes!.set(EMPTY_NODE, member.leaf * NODE_SIZE);
    this.#joinAbove(member.leaf);
  }

  /** Call it when the member's keys have changed. */
  update(member: TreeMember): void {
    if (member.leaf === 0) return;
    this.#setLeaf(member);
    this.#joinAbove(member.leaf);
  }

  onChange(slot: number, wasIn: boolean, isIn: boolean, isMoved: boolean): void {
    const column = this.#rangeColumn;
    const mayFlip = wasIn !== isIn || column?.isChanged === true;
    if (!mayFlip && !isMoved) return;
    if (this.#unplaced.length > MAX_UNPLACED) this.#rebuild();
    for (const member of this.#unplaced) member.onChange(slot, wasIn, isIn, isMoved);
    const nodes = this.#nodes;
    if (!nodes) return;

    // NaN stands for a record that is not there, and fails every comparison.
    const before = wasIn ? (column?.keys[FORMER] ?? 0) : NaN;
    const after = isIn ? (column?.keys[slot] ?? 0) : NaN;
    const { order } = this.#partition;
    const from = order.keyOf(wasIn ? FORMER : slot);
    const to = order.keyOf(isIn ? slot : FORMER);
    const earlier = Math.min(from, to);
    const later = Math.max(from, to);
    for (let node = 1; node > 0;) {
      const at = node * NODE_SIZE;
      const low = nodes[at + MIN_LOW]!;
      const high = nodes[at + MAX_HIGH]!;
      const isInSome = (low <= before && before <= high) || (low <= after && after <= high);
      const isInAll = nodes[at + MAX_LOW]! < Math.min(before, after) && Math.max(before, after) < nodes[at + MIN_HIGH]!;
      const flips = mayFlip && !isInAll && earlier <= nodes[at + MAX_REACH]!;
      const crosses = isMoved && nodes[at + MIN_FIRST]! <= later && earlier <= nodes[at + MAX_LAST]!;
      if (isInSome && (flips || crosses)) {
        if (node < this.#firstLeaf) {
          node *= 2;
          continue;
        }
        this.#leaves[node - this.#firstLeaf]!.onChange(slot, wasIn, isIn, isMoved);
      }
      // Goes up past the right children, and then to the right. That ends at 0 after the last.
      while (node & 1) node >>= 1;
      if (node > 0) node++;
    }
  }

  #rebuild(): void {
    const members = [...this.#leaves.filter((member) => member !== undefined), ...this.#unplaced];
    // The difference of two equal infinities is NaN, which passes on to the next comparison as 0 does.
    this.#leaves = members.sort((a, b) => a.lowKey - b.lowKey || a.highKey - b.highKey || a.offset - b.offset);
    this.#unplaced = [];
    const firstLeaf = (this.#firstLeaf = 2 ** Math.ceil(Math.log2(members.length)));
    const nodes = (this.#nodes = new Float64Array(2 * firstLeaf * NODE_SIZE));
    for (const [index, member] of members.entries()) {
      member.leaf = firstLeaf + index;
      this.#setLeaf(member);
    }
    for (let node = firstLeaf + members.length; node < 2 * firstLeaf; node++) nodes.set(EMPTY_NODE, node * NODE_SIZE);
    for (let node = firstLeaf - 1; node > 0; node--) this.#join(node);
  }

  #setLeaf({ leaf, lowKey, highKey, firstKey, lastKey, reachKey }: TreeMember): void {
    const nodes = this.#nodes!;
    const at = leaf * NODE_SIZE;
    nodes[at + MIN_LOW] = nodes[at + MAX_LOW] = lowKey;
    nodes[at + MIN_HIGH] = nodes[at + MAX_HIGH] = highKey;
    nodes[at + MIN_FIRST] = firstKey;
    nodes[at + MAX_LAST] = lastKey;
    nodes[at + MAX_REACH] = reachKey;
  }

  #joinAbove(leaf: number): void {
    for (let node = leaf >> 1; node > 0; node >>= 1) this.#join(node);
  }

  #join(node: number): void {
    const nodes = this.#nodes!;
    const at = node * NODE_SIZE;
    const left = 2 * at;
    const right = left + NODE_SIZE;
    nodes[at + MIN_LOW] = Math.min(nodes[left + MIN_LOW]!, nodes[right + MIN_LOW]!);
    nodes[at + MAX_LOW] = Math.max(nodes[left + MAX_LOW]!, nodes[right + MAX_LOW]!);
    nodes[at + MIN_HIGH] = Math.min(nodes[left + MIN_HIGH]!, nodes[right + MIN_HIGH]!);
    nodes[at + MAX_HIGH] = Math.max(nodes[left + MAX_HIGH]!, nodes[right + MAX_HIGH]!);
    nodes[at + MIN_FIRST] = Math.min(nodes[left + MIN_FIRST]!, nodes[right + MIN_FIRST]!);
    nodes[at + MAX_LAST] = Math.max(nodes[left + MAX_LAST]!, nodes[right + MAX_LAST]!);
    nodes[at + MAX_REACH] = Math.max(nodes[left + MAX_REACH]!, nodes[right + MAX_REACH]!);
  }
}

/**
 * A filter that no index can search for. It tests each change of its partition, for all its windows together, and counts
 * the records that match.
 */
export class TestedFilter extends Resource implements PartitionListener {
  readonly test: Predicate;
  readonly cursors: CursorTree;
  count = 0;
  readonly #partition: Partition;
  readonly #key: string;
  readonly #onDropped: () => void;
  /** `count` is that of the slots below this one. */
  #countedSlots = 0;

  constructor(partition: Partition, key: string, test: Predicate, onDropped: () => void) {
    super(partition.pool);
    this.test = test;
    this.cursors = new CursorTree(partition, undefined);
    this.#partition = partition;
    this.#key = key;
    this.#onDropped = onDropped;
    partition.listeners.set(key, this);
    this.grow(1024 + 8 * key.length);
  }

  onChange(slot: number, wasIn: boolean, isIn: boolean, isMoved: boolean): void {
    if (slot >= this.#countedSlots) return;
    const { steps } = this.#partition.grouping.table;
    if (steps.admits(COSTS.filter)) this.#testChange(slot, wasIn, isIn, isMoved);
    else steps.defer(COSTS.filter, this.#testChange.bind(this, slot, wasIn, isIn, isMoved));
  }

  #testChange(slot: number, wasIn: boolean, isIn: boolean, isMoved: boolean): void {
    if (this.isDropped) return;
    const matched = wasIn && this.test(FORMER);
    const matches = isIn && this.test(slot);
    this.count += Number(matches) - Number(matched);
    if (matched || matches) this.cursors.onChange(slot, matched, matches, isMoved);
  }

  protected build(): void {
    this.buildInSlices(this.#partition.grouping.table, this.#countAll());
  }

  protected detach(): void {
    this.#partition.listeners.delete(this.#key);
    this.#onDropped();
  }

  *#countAll(): Work<void> {
    const { grouping, hash } = this.#partition;
    // A filter may have a hundred conditions.
    const stepSize = Math.ceil(grouping.table.stepSize / 8);
    this.#partition.catchUp();
    for (let slot = FORMER + 1, tests = 0; slot < grouping.table.slotCount; slot++) {
      if (grouping.hashes[slot] !== hash) continue;
      if (this.#partition.has(slot) && this.test(slot)) this.count++;
      if (++tests % stepSize > 0) continue;
      this.#countedSlots = slot + 1;
      yield;
      this.#partition.catchUp();
    }
    this.#countedSlots = Infinity;
  }
}
