import type { Write } from '../records.ts';
import type { Entry, Mark } from './store.ts';

/** Bounds what each commit of a record with very many writers has to store. */
const MOST_MARKS = 2048;
/** Allows for the clocks of different machines, and for the time that a repeat spends on its way. */
const CLOCK_SLACK_MS = 5000;

/** What the marks say about a write. */
export type Standing = 'new' | 'applied' | 'outOfTurn' | 'unknown';

/** A record's marks while writes are applied to it: what makes each write count exactly once. */
export class Marks {
  hasChanged = false;
  /** Oldest first. */
  readonly #marks = new Map<string, Mark>();
  readonly #forgottenAt: number;
  readonly #keepMs: number;
  readonly #now = Date.now();

  constructor(entry: Entry, keepMs: number) {
    for (const mark of entry.marks) this.#marks.set(mark.writer, mark);
    this.#keepMs = keepMs;
    this.#forgottenAt = entry.forgottenAt;
  }

  /**
   * A writer's writes to a record apply only in their chain, so all that it still asks about up to its mark were applied.
   */
  standingOf({ author, id, previous, epoch, age }: Write): Standing {
    const mark = this.#marks.get(author.writer);
    if (mark && epoch < mark.epoch) return 'outOfTurn';
    if (mark && id <= mark.id) return 'applied';
    if (age > 0 && !mark?.id && this.#mayHaveForgotten(age)) return 'unknown';
    return previous === 0 || previous === mark?.id ? 'new' : 'outOfTurn';
  }

  /** The version that the writer's latest write made, and so one that holds its earlier ones. */
  versionFor({ author }: Write): number {
    return this.#marks.get(author.writer)!.version;
  }

  noteApplied({ author, id, epoch }: Write, version: number): void {
    this.#set({ writer: author.writer, id, version, epoch, time: this.#now });
  }

  /** A repeat that the record's state refuses must stay refused, although its first sending may still be on its way to some node. */
  noteRefused({ author, epoch, age }: Write): void {
    const mark = this.#marks.get(author.writer);
    if (age === 0 || mark?.epoch === epoch) return;
    this.#set({ writer: author.writer, id: mark?.id ?? 0, version: mark?.version ?? 0, epoch, time: this.#now });
  }

  /** What to store, less the marks that are too old or too many. */
  pruned(): Pick<Entry, 'marks' | 'forgottenAt'> {
    const marks = [];
    let forgottenAt = this.#forgottenAt;
    let excess = this.#marks.size - MOST_MARKS;
    for (const mark of this.#marks.values()) {
      if (excess-- > 0 || mark.time < this.#now - this.#keepMs) forgottenAt = Math.max(forgottenAt, mark.time);
      else marks.push(mark);
    }
    return { marks, forgottenAt };
  }

  // Past `keepMs` the whole entry may have been swept, and with it the note of what was forgotten.
  #mayHaveForgotten(age: number): boolean {
    const slack = Math.min(CLOCK_SLACK_MS, this.#keepMs / 4);
    return this.#now - age - slack <= Math.max(this.#forgottenAt, this.#now - this.#keepMs);
  }

  #set(mark: Mark): void {
    this.#marks.delete(mark.writer);
    this.#marks.set(mark.writer, mark);
    this.hasChanged = true;
  }
}
