// Asks the access rules about a write without waiting for them. If a rule is async, the question throws a `RuleWait`.
// The write is tried again from the start once the rule has answered, and the same question then gets that verdict.
/* oxlint-disable typescript/only-throw-error -- A `RuleWait` is no failure, and an `Error` would capture a stack. */

import { MillraceError } from '../../../../protocol/errors.ts';
import type { Value } from '../../../../protocol/values.ts';
import type { Access, Action } from '../../../access/access.ts';
import type { Change } from '../../../config/rules.ts';
import { after, type Wait } from '../../../support/wait.ts';
import type { Write } from '../adapter.ts';
import type { RecordValue } from '../value/record-value.ts';
import type { Entry } from './store.ts';

/** How often a rule runs for one write while others go on changing the record. Then they wait for the next run. */
export const UNHELD_RUNS = 2;

/**
 * May the writer read the record, make its write, write the record back as it is, or emit the event? `hold` is like
 * `rewrite`, but its verdict stands even if the record changes.
 */
type Question = 'read' | 'write' | 'rewrite' | 'hold' | 'emit';

/** What verdicts are kept for: a write, or a read or an event of a transaction. */
export interface Subject extends Pick<Write, 'name' | 'writer' | 'ttl'> {
  readonly data?: Uint8Array;
}

interface Verdict {
  /** What the rule rejected with, or nothing if it allowed the write. */
  readonly refusal: MillraceError | undefined;
  readonly access: Access;
  /** The one state of the record for which the verdict holds, or nothing if the rule did not look at the record. */
  readonly state: Entry | undefined;
  readonly runs: number;
}

/** The verdicts on one write so far. `running` is the rule that has yet to answer, if there is one. */
type Verdicts = Partial<Record<Question, Verdict>> & { readonly running?: RuleWait | undefined };

const verdicts = new WeakMap<Subject, Verdicts>();

/** Why a write cannot be decided yet: a rule is running, or long work for it is being done in slices. */
export class RuleWait {
  /** Resolves when the rule has answered. Without it, the rule is not asked again until other writes are held back. */
  readonly answered: Promise<void> | undefined;

  constructor(answered: Promise<void> | undefined) {
    this.answered = answered;
  }
}

/** The values that a write rule sees. Each is decoded only if the rule reads it. */
export class RecordChange implements Change {
  /** The record before the write. */
  readonly state: Entry;
  /** Whether the rule has read anything that another state of the record would change. */
  dependsOnRecord = false;
  readonly #after: RecordValue | undefined;
  readonly #isDerived: boolean;

  /** `isDerived` says that `after` was worked out from `before`. */
  constructor(state: Entry, after: RecordValue | undefined, isDerived: boolean) {
    this.state = state;
    this.#after = after;
    this.#isDerived = isDerived;
  }

  get before(): Value | undefined {
    this.dependsOnRecord = true;
    return this.state.value?.decoded;
  }

  get after(): Value | undefined {
    this.dependsOnRecord ||= this.#isDerived;
    return this.#after?.decoded;
  }
}

/**
 * Returns if the rules say yes. Otherwise throws their refusal, or a `RuleWait`. `change` is for all questions but
 * `read` and `emit`, and `isHeld` says that other writes to the record wait for this one.
 */
export function ask(question: Question, write: Subject, change?: RecordChange, isHeld = false): void {
  const { access } = write.writer;
  const earlier = verdicts.get(write);
  if (earlier?.running) throw earlier.running;
  const known = earlier?.[question];
  if (known?.access === access) {
    if (!known.state || isSameState(known.state, change!.state)) {
      if (known.refusal) throw known.refusal;
      return;
    }
    if (known.runs >= UNHELD_RUNS && !isHeld) throw new RuleWait(undefined);
  }
  const wait: Wait = change ? checkWrite(write, change, question) : access.check(actionOf(question, write));
  if (!wait) return;
  const running = new RuleWait(keepVerdict(wait, question, write, change, (known?.runs ?? 0) + 1));
  verdicts.set(write, { ...earlier, running });
  throw running;
}

/** Like `ask`, but returns false in place of throwing a refusal. */
export function isAllowed(question: Question, write: Subject, change?: RecordChange): boolean {
  try {
    ask(question, write, change);
    return true;
  } catch (error) {
    if (error instanceof RuleWait) throw error;
    return false;
  }
}

/** A write with a `ttl` of its own deletes the record later, so the rule must allow its writer a deletion too. */
function checkWrite({ name, ttl, writer: { access } }: Subject, change: RecordChange, question: Question): Wait {
  const wait = access.checkWrite(name, change);
  if (!ttl || question !== 'write') return wait;
  const deletion: Change = {
    get before() {
      return change.before;
    },
    after: undefined,
  };
  return after(wait, () => {
    try {
      const verdict = access.checkWrite(name, deletion);
      return verdict ? verdict.catch(explainTtl) : undefined;
    } catch (error) {
      return explainTtl(error);
    }
  });
}

function explainTtl(error: unknown): never {
  if (!(error instanceof MillraceError)) throw error;
  const message = `A write with a "ttl" needs the right to delete the record. ${error.message}`;
  throw new MillraceError(error.code, message, { topic: error.topic });
}

/** Calls `askOne` for each item, so that their async rules run side by side. Throws one `RuleWait` for them all. */
export function askAll<T>(items: readonly T[], askOne: (item: T, index: number) => void): void {
  let answers: RuleWait['answered'][] | undefined;
  for (let index = 0; index < items.length; index++) {
    try {
      askOne(items[index]!, index);
    } catch (error) {
      if (!(error instanceof RuleWait)) throw error;
      (answers ??= []).push(error.answered);
    }
  }
  if (!answers) return;
  const running = answers.filter((answered) => answered !== undefined);
  throw new RuleWait(running.length === answers.length ? Promise.all(running).then(() => {}) : undefined);
}

function actionOf(question: Question, { name, data }: Subject): Action {
  return question === 'emit'
    ? { verb: 'emit', kind: 'event', name, data: data! }
    : { verb: 'read', kind: 'record', name };
}

/** A client can choose the ids of its writes so that another value gets the same stamp, so the values are compared too. */
export function isSameState({ stamp, value }: Entry, other: Entry): boolean {
  if (stamp !== other.stamp) return false;
  if (value === other.value) return true;
  return value !== undefined && other.value !== undefined && Buffer.compare(value.bytes, other.value.bytes) === 0;
}

async function keepVerdict(
  wait: Promise<void>,
  question: Question,
  write: Subject,
  change: RecordChange | undefined,
  runs: number,
): Promise<void> {
  let refusal: MillraceError | undefined;
  try {
    await wait;
  } catch (error) {
    refusal = error as MillraceError;
  }
  // A rule that has failed or timed out is not run again, since others might then have to wait for it.
  const state =
    question !== 'hold' && change?.dependsOnRecord && refusal?.code !== 'UNAVAILABLE' ? change.state : undefined;
  const verdict: Verdict = { refusal, access: write.writer.access, state, runs };
  verdicts.set(write, { ...verdicts.get(write), [question]: verdict, running: undefined });
}
