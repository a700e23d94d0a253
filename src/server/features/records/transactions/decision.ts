// Decides what becomes of a transaction, given the entries of its records. Nothing is stored or sent from here.
/* oxlint-disable typescript/only-throw-error -- A `RuleWait` is no failure. */

import { MillraceError, withTopic } from '../../../../protocol/errors.ts';
import { Condition } from '../../../../protocol/records.ts';
import type { Limits } from '../../../config/limits.ts';
import type { Transaction } from '../adapter.ts';
import type { PendingUpdate } from '../pipeline/pending-update.ts';
import { maxCommitBytes, tooManyBytes } from '../pipeline/store.ts';
import { ask, askAll, RecordChange, RuleWait, type Subject } from '../pipeline/verdicts.ts';
import { CheckedPatch } from '../value/checked-patch.ts';

/** The answer that a transaction gets if the store finds the entries current. */
export type Decision =
  /** `isNew` is false for a transaction that was sent again, and had been applied before. */
  | { readonly kind: 'committed'; readonly versions: readonly number[]; readonly isNew: boolean }
  /** Some records have changed since it read them. `mayHold` says that its records are to be kept for its next try. */
  | { readonly kind: 'outdated'; readonly changed: readonly PendingUpdate[]; readonly mayHold: boolean }
  | { readonly kind: 'refused'; readonly error: unknown };

/** A transaction with an empty update of each of its records. */
export interface Attempt {
  readonly transaction: Transaction;
  /** By name. Those of `transaction.writes` come first, in the same order. */
  readonly updates: ReadonlyMap<string, PendingUpdate>;
  /** The reads and events. They stay the same objects in every attempt, since verdicts are kept for them. */
  readonly subjects: { readonly reads: readonly Subject[]; readonly events: readonly Subject[] };
  /** Whether other writes wait for this transaction's rules. */
  readonly isHeld: boolean;
  readonly limits: Limits;
}

/**
 * Tries the transaction on its updates. They are of use afterwards only if it is committed anew. Throws a `RuleWait`, or
 * a `StoreReadError` if a last write cannot be read.
 */
export function decide(attempt: Attempt): Decision {
  const repeat = decideIfRepeat(attempt);
  if (repeat) return repeat;
  try {
    return decideNew(attempt);
  } catch (error) {
    if (error instanceof RuleWait) throw error;
    return { kind: 'refused', error };
  }
}

/** A transaction leaves a last write on each record that it writes, so any one of them shows that it was applied. */
function decideIfRepeat({ transaction: { writes }, updates }: Attempt): Decision | undefined {
  const outcomes = writes.map((write) => updates.get(write.name)!.outcomeUnlessNew(write));
  if (outcomes.some((outcome) => outcome?.kind === 'repeated')) {
    const versions = outcomes.map((outcome) => (outcome?.kind === 'repeated' ? outcome.version : 0));
    return { kind: 'committed', versions, isNew: false };
  }
  const outcome = outcomes.find((each) => each !== undefined);
  if (!outcome || outcome.kind === 'refused') return outcome;
  const message = 'The client has sent the transaction again over a later connection';
  return { kind: 'refused', error: new MillraceError('OUTCOME_UNKNOWN', message) };
}

function decideNew(attempt: Attempt): Decision {
  const { transaction, updates, subjects, limits } = attempt;
  let bytes = 0;
  for (const { state } of updates.values()) {
    if ((bytes += state.value?.size ?? 0) > maxCommitBytes(limits)) throw tooManyBytes(limits);
  }
  askAll(subjects.reads, (read) => ask('read', read));

  const changed = new Set<PendingUpdate>();
  for (const { name, condition, expected } of transaction.reads) {
    const update = updates.get(name)!;
    if (condition === Condition.Stamp && update.state.stamp !== expected) changed.add(update);
  }
  if (changed.size > 0) return { kind: 'outdated', changed: [...changed], mayHold: mayHold(attempt) };
  for (const { name, condition, expected } of transaction.reads) {
    if (condition === Condition.Version && updates.get(name)!.state.version !== expected) {
      throw new MillraceError('CONFLICT', `The record is not at version ${expected}`, { topic: name });
    }
  }

  askAll(subjects.events, (event) => ask('emit', event));
  return { kind: 'committed', versions: applyWrites(attempt), isNew: true };
}

function applyWrites({ transaction, updates, isHeld, limits }: Attempt): number[] {
  const versions: number[] = [];
  askAll(transaction.writes, (write) => {
    const update = updates.get(write.name)!;
    if (write.guard) {
      // Whether it applies reveals something of the record.
      ask('read', write);
      try {
        new CheckedPatch(write.guard, limits).applyTo(update.state.value);
      } catch (error) {
        throw withTopic(write.name, error);
      }
    }
    const wait = update.add(write, isHeld);
    if (wait) throw wait;
    const outcome = update.outcomes[0]!;
    if (typeof outcome !== 'number') throw withTopic(write.name, (outcome as { error: unknown }).error);
    versions.push(outcome);
  });
  return versions;
}

/** A hold delays other writers, so only one who may write all the records gets it. */
function mayHold({ transaction, updates }: Attempt): boolean {
  if (!transaction.wantsHold || transaction.recordCount === 0) return false;
  try {
    askAll(transaction.writes, (write) => {
      const { state } = updates.get(write.name)!;
      ask('hold', write, new RecordChange(state, state.value, true));
    });
    return true;
  } catch (error) {
    if (error instanceof RuleWait) throw error;
    return false;
  }
}
