import type { Position } from '../../../protocol/events.ts';
import type { MessageWriter } from '../../../protocol/message-writer.ts';
import { formatPosition, formatPositions, parsePositions } from '../../../protocol/positions.ts';
import { SHARDS } from '../../adapters/shards.ts';
import { foreignPosition } from './adapter.ts';

/** The number of the first log of changes in a position, after those of history's logs. */
export const CHANGE_LOG = SHARDS;
/** In a position, this plus a topic's id stands for that topic. */
export const FIRST_TOPIC = 2 * SHARDS;
/** MessagePack's tag for a string of up to 31 bytes, to which its length is added. */
const SHORT_STRING = 0xa0;

/** A feed's position in one log. As text it usually has about twenty characters. */
export class Cursor {
  readonly epoch: number;
  readonly number: number;
  /**
   * During a snapshot, the last name that it has covered, or `''`. The feed has shown the records up to that name as they
   * were at `number`, and nothing of the others.
   */
  readonly name: string | undefined;
  /** By id, the topics whose oldest change that was kept when the feed began at `'start'` is later than `number`. */
  readonly #starts: readonly (readonly [id: number, number: number])[];
  /** A position as MessagePack, and where its number starts. */
  #field: Buffer | undefined;
  #digitsAt = 0;

  constructor(epoch: number, number: number, name?: string, starts: readonly (readonly [number, number])[] = []) {
    this.epoch = epoch;
    this.number = number;
    this.name = name;
    this.#starts = starts.filter(([, start]) => start > number);
  }

  /** Throws `INVALID_OPTION` for text that is no position, and `POSITION_LOST` for one of another kind of log. */
  static parse(text: string, selector: string): Cursor {
    const [first, ...others] = parsePositions(text, 'from');
    const [log, epoch, number, name] = first!;
    if (log !== CHANGE_LOG || others.some(([each]) => each < FIRST_TOPIC)) throw foreignPosition(selector);
    const starts = others.map(([topic, , start]) => [topic - FIRST_TOPIC, start] as const);
    return new Cursor(epoch, number, name, starts);
  }

  /** The number after which a topic's changes are wanted. */
  numberIn(topicId: number): number {
    return this.#starts.find(([id]) => id === topicId)?.[1] ?? this.number;
  }

  moveTo(epoch: number, number: number, name: string | undefined): Cursor {
    return new Cursor(epoch, number, name, this.#starts);
  }

  /** The text of this position, or of the one at a later `number`. */
  text(number = this.number): string {
    const { epoch, name } = this;
    const starts = this.#starts.flatMap(([id, start]): Position[] =>
      start > number ? [[FIRST_TOPIC + id, 0, start]] : [],
    );
    return formatPositions([
      name === undefined ? [CHANGE_LOG, epoch, number] : [CHANGE_LOG, epoch, number, name, 0],
      ...starts,
    ]);
  }

  /**
   * Writes `text(number)` as a field. This runs for every change of a page, whose positions usually differ only in the
   * digits at their end, so those are put into the bytes of the last one.
   */
  write(to: MessageWriter, number: number): void {
    if (this.name !== undefined || this.#starts.length > 0) return void to.string(this.text(number));
    if (!this.#field) {
      const prefix = formatPosition([CHANGE_LOG, this.epoch, 0]).slice(0, -1);
      this.#field = Buffer.from(` ${prefix}`.padEnd(32));
      this.#digitsAt = 1 + prefix.length;
    }
    const field = this.#field;
    let end = this.#digitsAt + 1;
    for (let power = 10; power <= number; power *= 10) end++;
    for (let at = end, left = number; at > this.#digitsAt; left = Math.floor(left / 10))
      field[--at] = 0x30 + (left % 10);
    field[0] = SHORT_STRING + end - 1;
    to.encoded(field, 0, end);
  }
}
