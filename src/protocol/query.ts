// Queries as applications write them, typed by the records that they are about.

import type { Steps } from './paths.ts';

export const QUERY_OPTIONS = ['where', 'orderBy', 'offset', 'limit', 'select', 'everyMs'];

/** The first field of each edit in `Rows` and `RowsChanged`. The edits give the new rows in order. */
export const RowEdit = { Keep: 0, Whole: 1, Patch: 2 } as const;

export interface Query<T = unknown> {
  /** Default: all records. */
  readonly where?: Filter<T> | undefined;
  /** Ties go by name, ascending. A path alone sorts ascending. */
  readonly orderBy?: readonly (FieldPath<T> | readonly [FieldPath<T> | Steps, 'asc' | 'desc'])[] | undefined;
  /** How many matching records come before the first row. Default: 0. */
  readonly offset?: number | undefined;
  /** Default: 100. */
  readonly limit?: number | undefined;
  /** The parts of each value that are sent. Default: all of it. */
  readonly select?: readonly (FieldPath<T> | Steps)[] | undefined;
  /** Get changes at most once in this many milliseconds, up to 60,000. */
  readonly everyMs?: number | undefined;
}

export interface Row<T = unknown> {
  readonly name: string;
  readonly value: T;
  readonly version: number;
}

/** By path, a value to equal or some operators. All entries must hold. */
export type Filter<T = unknown> = Connectives<T> &
  (HasAnyKey<T> extends true
    ? { readonly [path: string]: unknown }
    : { readonly [Field in Fields<T> as Field[0]]?: Field[1] | Operators<Field[1]> });

interface Connectives<T> {
  readonly $and?: readonly Filter<T>[];
  readonly $or?: readonly Filter<T>[];
  readonly $not?: Filter<T>;
}

export interface Operators<Field = unknown> {
  readonly $eq?: Field;
  readonly $ne?: Field;
  readonly $gt?: Field;
  readonly $gte?: Field;
  readonly $lt?: Field;
  readonly $lte?: Field;
  readonly $in?: readonly Field[];
  readonly $nin?: readonly Field[];
  readonly $exists?: boolean;
  readonly $prefix?: unknown extends Field ? string : Field extends string ? string : never;
  readonly $contains?: unknown extends Field ? unknown : Field extends readonly (infer Item)[] ? Item : never;
  readonly $not?: Operators<Field>;
}

type Scalar = null | undefined | boolean | number | bigint | string | Date | Uint8Array;

/** The paths into `T`, such as `'price.bid'` and `'legs[0]'`. `''` is the value itself. */
export type FieldPath<T> = HasAnyKey<T> extends true ? string : Fields<T>[0];

type HasAnyKey<T> = unknown extends T ? true : string extends keyof T ? true : false;

/** A union of each path with the type there. */
type Fields<T> = FieldsFrom<T, '', []> extends infer Field extends [string, unknown] ? Field : never;

/** Beyond five steps anything is accepted, since a type may be recursive. */
type FieldsFrom<T, Path extends string, Depth extends 0[]> =
  | [Path, Exclude<T, undefined>]
  | (Depth['length'] extends 5
      ? AnyFieldBelow<Path>
      : true extends HasAnyKey<T> | HasAnyKey<NonNullable<T>>
        ? AnyFieldBelow<Path>
        : FieldsBelow<T, Path, [...Depth, 0]>);

type AnyFieldBelow<Path extends string> = [`${Path}${'.' | '['}${string}`, unknown];

type FieldsBelow<T, Path extends string, Depth extends 0[]> = T extends Scalar
  ? never
  : T extends readonly (infer Item)[]
    ? FieldsFrom<Item, `${Path}[${number}]`, Depth>
    : {
        [Key in keyof T & (string | number)]-?: FieldsFrom<
          T[Key],
          Path extends '' ? `${Key}` : `${Path}.${Key}`,
          Depth
        >;
      }[keyof T & (string | number)];

type FirstKey<Path extends string> = Path extends `${infer Head}.${string}`
  ? FirstKey<Head>
  : Path extends `${infer Head}[${string}`
    ? Head
    : Path;

type PathsWithin<Key extends string, Paths> = Paths extends `${Key}.${infer Rest}` ? Rest : never;

/** What is left of `T` after a `select` of `Paths`. */
export type Selected<T, Paths> = [Paths] extends [never]
  ? T
  : [Paths] extends [string]
    ? '' extends Paths
      ? T
      : T extends Scalar | readonly unknown[]
        ? T
        : {
            [Key in keyof T as Key extends FirstKey<Paths> ? Key : never]: Key extends Paths
              ? T[Key]
              : Selected<T[Key], PathsWithin<Key & string, Paths>>;
          }
    : Partial<T>;
