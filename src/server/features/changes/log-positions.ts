import { formatPosition, parsePositions } from '../../../protocol/positions.ts';
import { foreignPosition } from './adapter.ts';
import { CHANGE_LOG, FIRST_TOPIC } from './cursor.ts';

/** A `Cursor` as text starts with this. */
const OWN_LOG = `${CHANGE_LOG}`;
/** The cursor in a log that a snapshot has not got to yet. No log has the epoch 0. */
export const BEFORE_SNAPSHOT = formatPosition([CHANGE_LOG, 0, 0, '', 0]);

/**
 * A feed's position in a store with several logs. As text it is a `Cursor` for each, in order and with the log's own
 * number. Inside a commit, the cursor of that commit's log is repeated at the end.
 */
export class LogPositions {
  /** By log, the text of a `Cursor`. */
  readonly cursors: Map<number, string>;
  /** The log in which the position is inside a commit, whose other changes must come next. */
  openLog: number | undefined;

  constructor(cursors: Iterable<readonly [log: number, cursor: string]>, openLog?: number) {
    this.cursors = new Map(cursors);
    this.openLog = openLog;
  }

  /** Throws `INVALID_OPTION` for text that is no position, and `POSITION_LOST` for one of another kind of log. */
  static parse(text: string, selector: string): LogPositions {
    const positions = new LogPositions([]);
    let log: number | undefined;
    for (const position of parsePositions(text, 'from')) {
      const [number] = position;
      if (number < CHANGE_LOG || (log === undefined && number >= FIRST_TOPIC)) throw foreignPosition(selector);
      const part = formatPosition(position);
      if (number >= FIRST_TOPIC) {
        positions.cursors.set(log!, `${positions.cursors.get(log!)}~${part}`);
        continue;
      }
      log = number - CHANGE_LOG;
      if (positions.cursors.has(log)) positions.openLog = log;
      positions.cursors.set(log, OWN_LOG + part.slice(part.indexOf('.')));
    }
    return positions;
  }

  /** The position in these logs alone. Throws `POSITION_LOST` if it lacks one. */
  within(logs: readonly number[], selector: string): LogPositions {
    if (!logs.every((log) => this.cursors.has(log))) throw foreignPosition(selector);
    const cursors = logs.map((log) => [log, this.cursors.get(log)!] as const);
    return new LogPositions(cursors, logs.includes(this.openLog!) ? this.openLog : undefined);
  }

  text(): string {
    const log = this.openLog ?? this.cursors.keys().next().value!;
    return this.textsIn(log)(this.cursors.get(log)!, this.openLog !== undefined);
  }

  /** Returns a function that gives the text of this position with another cursor in one log. */
  textsIn(log: number): (cursor: string, isInsideCommit: boolean) => string {
    let [before, after] = ['', ''];
    for (const [each, cursor] of this.cursors) {
      if (each < log) before += `${numbered(each, cursor)}~`;
      else if (each > log) after += `~${numbered(each, cursor)}`;
    }
    return (cursor, isInsideCommit) => {
      const own = numbered(log, cursor);
      return isInsideCommit ? `${before}${own}${after}~${own}` : before + own + after;
    };
  }
}

function numbered(log: number, cursor: string): string {
  return CHANGE_LOG + log + cursor.slice(OWN_LOG.length);
}
