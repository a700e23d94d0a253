import { compareTexts } from '../../../../protocol/value-order.ts';
import type { Value } from '../../../../protocol/values.ts';
import type { Column } from './column.ts';
import type { SlotOrder } from './sorted-slots.ts';

/** A place between two records in an order. It stays where it is when the record that it was made from changes. */
export interface Bound {
  /** As `Order.keyOf` gives it. */
  readonly key: number;
  /** The values and the name of a record, and whether the place is just after that record or just before it. */
  readonly values: readonly (Value | undefined)[];
  readonly keys: readonly number[];
  readonly name: string;
  readonly isAfter: boolean;
}

export const START: Bound = { key: -Infinity, values: [], keys: [], name: '', isAfter: false };
export const END: Bound = { key: Infinity, values: [], keys: [], name: '', isAfter: true };

export interface NamedSlots {
  nameOf(slot: number): string;
}

/** An order of a table's records: by some columns, and then by name. */
export class Order implements SlotOrder {
  readonly columns: readonly Column[];
  /** For each column, 1 if it ascends and -1 if it descends. */
  readonly signs: readonly number[];
  readonly #table: NamedSlots;

  constructor(table: NamedSlots, columns: readonly Column[], signs: readonly number[]) {
    this.#table = table;
    this.columns = columns;
    this.signs = signs;
  }

  keyOf(slot: number): number {
    return this.columns.length > 0 ? this.signs[0]! * this.columns[0]!.keys[slot]! : 0;
  }

  compare(slot: number, other: number): number {
    const { columns } = this;
    for (let index = 0; index < columns.length; index++) {
      const order = columns[index]!.compare(slot, other);
      if (order !== 0) return this.signs[index]! * order;
    }
    return compareTexts(this.#table.nameOf(slot), this.#table.nameOf(other));
  }

  boundAt(slot: number, isAfter: boolean): Bound {
    const values = this.columns.map((column) => column.valueAt(slot));
    const keys = this.columns.map((column) => column.keys[slot]!);
    return { key: this.keyOf(slot), values, keys, name: this.#table.nameOf(slot), isAfter };
  }

  isBefore(slot: number, bound: Bound): boolean {
    const key = this.keyOf(slot);
    if (key !== bound.key) return key < bound.key;
    const { columns } = this;
    for (let index = 0; index < columns.length; index++) {
      const order = columns[index]!.compareWith(slot, bound.keys[index]!, bound.values[index]);
      if (order !== 0) return this.signs[index]! * order < 0;
    }
    const order = compareTexts(this.#table.nameOf(slot), bound.name);
    return order < 0 || (order === 0 && bound.isAfter);
  }
}
