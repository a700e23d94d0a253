import { encodeRow } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import { MessageWriter } from '../../../protocol/message-writer.ts';
import { RowEdit } from '../../../protocol/query.ts';
import { ENVELOPE_BYTES } from '../../../protocol/session.ts';
import type { Limits } from '../../config/limits.ts';
import { writeDiff } from '../records/value/diff.ts';
import type { RowState } from './index/rows.ts';
import { keyOfSelect, type Plan } from './plan.ts';
import { project, projectionOf, type Projection } from './projection.ts';
import { Places } from './window/places.ts';
import type { RowList } from './window/window.ts';

const NIL = Uint8Array.of(0xc0);
const NO_OPERATIONS = new Uint8Array(0);
/** The records of one window may be this many times larger than a message, since `select` may leave out most of them. */
const STORED_FACTOR = 8;

const scratch = new MessageWriter();

/** Adds the rows of one query to messages. It throws `LIMIT_EXCEEDED` if they are too large for one. */
export class RowEncoder {
  /** The same for encoders that send the same parts of values. */
  readonly key: string;
  readonly #selector: string;
  readonly #projection: Projection;
  readonly #maxBytes: number;

  constructor({ selector, select }: Plan, { unsentBytes }: Limits) {
    this.key = keyOfSelect(select);
    this.#selector = selector;
    this.#projection = projectionOf(select);
    this.#maxBytes = unsentBytes / 2 + Math.min(ENVELOPE_BYTES, unsentBytes / 4);
  }

  writeRows(to: MessageWriter, rows: readonly RowState[]): MessageWriter {
    let storedBytes = 0;
    for (const state of rows) {
      this.#writeRow(to, state);
      this.#checkSize(to, (storedBytes += state.size));
    }
    return to;
  }

  /** Adds the edits that make `after` from `before`: runs of rows that stay, patches of rows, and new rows. */
  writeEdits(
    to: MessageWriter,
    { rows: before, slots }: RowList,
    { rows: after, slots: newSlots }: RowList,
  ): MessageWriter {
    const places = new Places(slots);
    let storedBytes = 0;
    for (let index = 0; index < after.length;) {
      const state = after[index]!;
      const place = places.of(newSlots[index]!);
      const former = place < 0 ? undefined : before[place];
      if (former === state) {
        let count = 1;
        while (index + count < after.length && before[place + count] === after[index + count]) count++;
        to.uint(RowEdit.Keep).uint(place).uint(count);
        index += count;
        continue;
      }
      const operations = former?.row === state.row ? this.#operationsBetween(former, state) : undefined;
      if (operations) to.uint(RowEdit.Patch).uint(place).uint(state.version).encoded(operations).encoded(NIL);
      else this.#writeRow(to.uint(RowEdit.Whole), state);
      this.#checkSize(to, (storedBytes += state.size));
      index++;
    }
    return to;
  }

  #writeRow(to: MessageWriter, state: RowState): void {
    encodeRow(to, state.row.name, state.version, project(state.value, this.#projection));
  }

  /** Returns nothing if the whole value is no larger. */
  #operationsBetween(former: RowState, state: RowState): Uint8Array | undefined {
    const projection = this.#projection;
    const patch = projection === true && state.operationsSince(former);
    if (patch) return patch;
    const [before, after] = [project(former.value, projection), project(state.value, projection)];
    if (Buffer.compare(before, after) === 0) return NO_OPERATIONS;
    return writeDiff(scratch.clear(), before, after) ? scratch.bytes.subarray(0, scratch.fieldBytes) : undefined;
  }

  #checkSize(to: MessageWriter, storedBytes: number): void {
    if (to.messageBytes <= this.#maxBytes && storedBytes <= STORED_FACTOR * this.#maxBytes) return;
    const advice = to.messageBytes > this.#maxBytes ? 'lower its limit, or use select' : 'lower its limit';
    const message = `The rows of the query are too large to send at once (limits.unsentBytes): ${advice}`;
    throw new MillraceError('LIMIT_EXCEEDED', message, { topic: this.#selector });
  }
}
