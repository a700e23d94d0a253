import { MillraceError } from '../../../../protocol/errors.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import type { Operation } from '../../../../protocol/operations.ts';
import { valueTooLarge } from '../../../../protocol/values.ts';
import type { Limits } from '../../../config/limits.ts';
import { isDeeperThan, LIST } from '../../../support/encoded.ts';
import { SLICE_BYTES, type Work } from '../../../support/slices.ts';
import { BytePatcher, PASSES, readOperation, workLimitOf, type EncodedOperation } from './byte-patcher.ts';
import { RecordValue } from './record-value.ts';
import { makeFilters } from './rope-entries.ts';
import { countOf, Rope, shapeOfPart, sizeOf } from './rope.ts';

/** What it costs a reader to move an item up or down its list, where comparing an item costs 1. */
const MOVE_COST = 1 / 32;
/** So many operations are decoded in one step, or fewer if they have `SLICE_BYTES`. */
const STEP_OPERATIONS = 64;
/** For a patch with more, it pays to make the filters of a large value's keys first. */
const FEW_OPERATIONS = 4;

/** A client's patch, decoded and checked against the limits. Throws `LIMIT_EXCEEDED` if it is past one. */
export class CheckedPatch {
  hasTests = false;
  /** Whether all readers can apply its operations. If not, they are sent the difference that the patch makes. */
  isReadableByAll = true;
  /** Whether a store may keep `relayed` in place of the value: any release can apply it again, and quickly. */
  isReplayable = true;
  /** The operations to send to subscribers, still encoded: all but the tests. */
  relayed: Uint8Array;
  readonly #operations: EncodedOperation[] = [];
  readonly #size: number;
  readonly #limits: Limits;
  /** While it is being decoded: the operations between the tests, and the end of the last test. */
  #betweenTests: Uint8Array[] | undefined;
  #testEnd = 0;

  private constructor(body: Uint8Array, limits: Limits) {
    this.relayed = body;
    this.#size = body.length;
    this.#limits = limits;
  }

  /** `body` must stay as it is while the patch is in use. */
  static decode(body: Uint8Array, limits: Limits): CheckedPatch {
    const patch = new CheckedPatch(body, limits);
    patch.#decodeMore(MessageReader.ofFields(body), Infinity);
    return patch;
  }

  /** The same, as work that can be interrupted. */
  static *decoding(body: Uint8Array, limits: Limits): Work<CheckedPatch> {
    const patch = new CheckedPatch(body, limits);
    for (const fields = MessageReader.ofFields(body); patch.#decodeMore(fields, STEP_OPERATIONS);) yield;
    return patch;
  }

  /** How many operations it has. */
  get length(): number {
    return this.#operations.length;
  }

  applyTo(before: RecordValue | undefined): RecordValue | undefined {
    let workLeft = workLimitOf(this.#limits);
    const patcher = new BytePatcher(before?.toPart(), workLeft);
    for (const encoded of this.#operations) {
      workLeft = this.#charge(patcher, encoded, workLeft);
      patcher.run(encoded);
    }
    return this.#resultOf(patcher, before);
  }

  /** The same, as work that can be interrupted. */
  *applying(before: RecordValue | undefined): Work<RecordValue | undefined> {
    let workLeft = workLimitOf(this.#limits);
    const patcher = new BytePatcher(before?.toPart(), workLeft);
    if (patcher.root instanceof Rope && this.length > FEW_OPERATIONS) yield* makeFilters(patcher.root);
    for (const [index, encoded] of this.#operations.entries()) {
      if (index > 0) yield;
      workLeft = this.#charge(patcher, encoded, workLeft);
      yield* patcher.running(encoded);
    }
    return this.#resultOf(patcher, before);
  }

  /** Decodes up to `count` operations, and returns whether any are left. */
  #decodeMore(fields: MessageReader, count: number): boolean {
    const body = this.relayed;
    const limits = this.#limits;
    const stepEnd = count === Infinity ? Infinity : fields.position + SLICE_BYTES;
    for (let left = count; fields.hasMore; left--) {
      if (left === 0 || fields.position >= stepEnd) return true;
      if (this.length === limits.operations) {
        throw new MillraceError(
          'LIMIT_EXCEEDED',
          `A patch can hold ${limits.operations} operations (limits.operations)`,
        );
      }
      const start = fields.position;
      const encoded = readOperation(fields);
      checkDepth(encoded, limits);
      this.#operations.push(encoded);
      const { type } = encoded.operation;
      if (type.isTest) {
        this.hasTests = true;
        (this.#betweenTests ??= []).push(body.subarray(this.#testEnd, start));
        this.#testEnd = fields.position;
      } else {
        if (type.capability) this.isReadableByAll = false;
        if (type.capability || type.listWork === 'search') this.isReplayable = false;
      }
    }
    if (this.#betweenTests) this.relayed = Buffer.concat([...this.#betweenTests, body.subarray(this.#testEnd)]);
    this.#betweenTests = undefined;
    return false;
  }

  /** Returns what is left of the limit on work. No list has more items than bytes, so a short patch is within it. */
  #charge(patcher: BytePatcher, encoded: EncodedOperation, workLeft: number): number {
    const left = this.length > PASSES ? workLeft - listWorkOf(encoded.operation, patcher) : workLeft;
    if (left < 0) throw new MillraceError('LIMIT_EXCEEDED', 'The patch goes over long lists too often: split it');
    return left;
  }

  #resultOf(patcher: BytePatcher, before: RecordValue | undefined): RecordValue | undefined {
    if (!patcher.root) return undefined;
    const { valueBytes } = this.#limits;
    if (sizeOf(patcher.root) > valueBytes) throw valueTooLarge(valueBytes);
    const after = RecordValue.ofPart(patcher.root);
    if (before) after.deriveFrom(before, this.#operations, this.#size);
    return after;
  }
}

/** The cost of the list items that an operation is about to compare or move. */
function listWorkOf({ type: { listWork }, path, index }: Operation, patcher: BytePatcher): number {
  const cost = listWork === 'search' ? 1 : listWork === 'shiftParent' || index !== null ? MOVE_COST : 0;
  const list = cost > 0 && patcher.partAt(listWork === 'shiftParent' ? path.slice(0, -1) : path);
  return list && shapeOfPart(list) === LIST ? cost * countOf(list) : 0;
}

function checkDepth({ operation: { type, path }, bytes, start }: EncodedOperation, { depth }: Limits): void {
  const depthLeft = depth - path.length - (type.storesAt ?? 0);
  if (depthLeft < 0 || (type.storesAt !== undefined && isDeeperThan(depthLeft, bytes, start))) {
    throw new MillraceError('LIMIT_EXCEEDED', `The record would be nested more than ${depth} deep (limits.depth)`);
  }
}
