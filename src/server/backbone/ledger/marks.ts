import { ONE_OFF_WRITER, type Write } from '../records.ts';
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
  /** Kept apart from the others, since most records have one writer and most writes follow one of the same. */
  #newest: Mark | undefined;
  /** By writer, oldest first. */
  #others: Map<string, Mark> | undefined;
  readonly #forgottenAt: number;
  readonly #keepMs: number;
  readonly #now = Date.now();

  constructor(entry: Entry, keepMs: number) {
    for (const mark of entry.marks) this.#add(mark);
    this.#keepMs = keepMs;
    this.#forgottenAt = entry.forgottenAt;
  }

  /**
   * A writer's writes to a record apply only in their chain, so all that it still asks about up to its mark were applied.
   */
  standingOf({ author, id, previous, epoch, age }: Write): Standing {
    const mark = this.#markOf(author.writer);
    if (mark && epoch < mark.epoch) return 'outOfTurn';
    if (mark && id <= mark.id) return 'applied';
    if (age > 0 && !mark?.id && this.#mayHaveForgotten(age)) return 'unknown';
    return previous === 0 || previous === mark?.id ? 'new' : 'outOfTurn';
  }

  /** The version that the writer's latest write made, and so one that holds its earlier ones. */
  versionFor({ author }: Write): number {
    return this.#markOf(author.writer)!.version;
  }

  noteApplied({ author, id, epoch }: Write, version: number): void {
    const { writer } = author;
    this.#set({ writer, id: writer === ONE_OFF_WRITER ? 0 : id, version, epoch, time: this.#now });
  }

  /** A repeat that the record's state refuses must stay refused, although its first sending may still be on its way to some node. */
  noteRefused({ author, epoch, age }: Write): void {
    const mark = this.#markOf(author.writer);
    if (age === 0 || mark?.epoch === epoch) return;
    this.#set({ writer: author.writer, id: mark?.id ?? 0, version: mark?.version ?? 0, epoch, time: this.#now });
  }

  /** What to store once they have changed, less the marks that are too old or too many. */
  pruned(): Pick<Entry, 'marks' | 'forgottenAt'> {
    let forgottenAt = this.#forgottenAt;
    if (!this.#others) return { marks: [this.#newest!], forgottenAt };
    const marks = [];
    let excess = this.#others.size + 1 - MOST_MARKS;
    for (const mark of this.#others.values()) {
      if (excess-- > 0 || mark.time < this.#now - this.#keepMs) forgottenAt = Math.max(forgottenAt, mark.time);
      else marks.push(mark);
    }
    marks.push(this.#newest!);
    return { marks, forgottenAt };
  }

  // Past `keepMs` the whole entry may have been swept, and with it the note of what was forgotten.
  #mayHaveForgotten(age: number): boolean {
    const slack = Math.min(CLOCK_SLACK_MS, this.#keepMs / 4);
    return this.#now - age - slack <= Math.max(this.#forgottenAt, this.#now - this.#keepMs);
  }

  #markOf(writer: string): Mark | undefined {
    return this.#newest?.writer === writer ? this.#newest : this.#others?.get(writer);
  }

  #set(mark: Mark): void {
    this.#add(mark);
    this.hasChanged = true;
  }

  #add(mark: Mark): void {
    const newest = this.#newest;
    this.#newest = mark;
    if (!newest || newest.writer === mark.writer) return;
    (this.#others ??= new Map()).set(newest.writer, newest).delete(mark.writer);
  }
}
