// Decides what becomes of a transaction, given the entries of its records. Nothing is stored or sent from here.
/* oxlint-disable typescript/only-throw-error -- A `RuleWait` is no failure. */

import { MillraceError, withTopic } from '../../../../protocol/errors.ts';
import { Condition } from '../../../../protocol/records.ts';
import type { Limits } from '../../../config/limits.ts';
import type { Transaction, TransactionRead, TransactionWrite } from '../adapter.ts';
import type { PendingUpdate } from '../pipeline/pending-update.ts';
import { patchedValue, patchOf, preparePatches } from '../pipeline/slow-patches.ts';
import { maxCommitBytes, tooManyBytes } from '../pipeline/store.ts';
import { ask, askAll, isAllowed, RecordChange, RuleWait, type Subject } from '../pipeline/verdicts.ts';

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
  /** Those of `transaction.writes` come first, in the same order. Past the limit on bytes, the rest are left out. */
  readonly updates: readonly PendingUpdate[];
  /** These stay the same objects in every attempt, since verdicts are kept for them. `place` is in `updates`. */
  readonly reads: readonly (Subject & TransactionRead & { readonly place: number })[];
  readonly events: readonly Subject[];
  /** Whether it has had a hold just before, and whether other writes wait for its rules. */
  readonly isHolder: boolean;
  readonly holdsForRules: boolean;
}

/**
 * Tries the transaction on its updates. If it is refused, they may have some of its writes. A repeat is never committed
 * here, so ask `decideIfRepeat` about any other decision. Throws nothing but a `RuleWait`.
 */
export function decideNew(attempt: Attempt, limits: Limits): Decision {
  try {
    let bytes = 0;
    for (const { state } of attempt.updates) {
      if ((bytes += state.value?.size ?? 0) > maxCommitBytes(limits)) throw tooManyBytes(limits);
    }
    const changed = attempt.reads.length > 0 ? checkReads(attempt) : undefined;
    if (changed) return { kind: 'outdated', changed, mayHold: mayHold(attempt) };
    askAll(attempt.events, askEmit);
    const { transaction, updates, isHolder, holdsForRules } = attempt;
    preparePatches(transaction, transaction.writes, updates, limits, isHolder || holdsForRules);
    askAll(transaction.writes, (write, index) => apply(write, updates[index]!, holdsForRules, limits));
    return { kind: 'committed', versions: transaction.writes.map((_, at) => updates[at]!.state.version), isNew: true };
  } catch (error) {
    if (error instanceof RuleWait) throw error;
    return { kind: 'refused', error };
  }
}

/**
 * A transaction leaves a last write on each record that it writes, so any one of them shows that it was applied. Throws
 * a `StoreReadError` if one cannot be read.
 */
export function decideIfRepeat({ transaction, updates }: Attempt): Decision | undefined {
  const outcomes = transaction.writes.map((write, index) => updates[index]?.outcomeUnlessNew(write));
  if (outcomes.some((outcome) => outcome?.kind === 'repeated')) {
    const versions = outcomes.map((outcome) => (outcome?.kind === 'repeated' ? outcome.version : 0));
    return { kind: 'committed', versions, isNew: false };
  }
  const outcome = outcomes.find((each) => each !== undefined);
  if (!outcome || outcome.kind === 'refused') return outcome;
  const message = 'The client has sent the transaction again over a later connection';
  return { kind: 'refused', error: new MillraceError('OUTCOME_UNKNOWN', message) };
}

/**
 * For a repeat that is not applied: keeps its first sending, which may still be on its way, from being applied instead.
 * Nothing is stored for a record that the user may neither read nor write. Throws a `RuleWait` or a `StoreReadError`.
 */
export function noteUnapplied({ transaction, updates }: Attempt, isRefused: boolean): void {
  askAll(transaction.writes, (write, index) => {
    const update = updates[index];
    if (write.age === 0 || !update) return;
    if (isAllowed('read', write) || mayRewrite(write, update)) update.leaveUnapplied(write, isRefused);
  });
}

/** Whether the record is at the stamp or version that the read names. */
export function holds({ condition, expected }: TransactionRead, { state }: PendingUpdate): boolean {
  return (condition === Condition.Stamp ? state.stamp : state.version) === expected;
}

/** Returns the records that have changed since they were read, if any has. */
function checkReads({ reads, updates }: Attempt): PendingUpdate[] | undefined {
  askAll(reads, (read) => ask('read', read));
  const failed = reads.filter((read) => !holds(read, updates[read.place]!));
  if (failed.length === 0) return undefined;
  const changed = failed.filter(({ condition }) => condition === Condition.Stamp);
  if (changed.length > 0) return [...new Set(changed.map(({ place }) => updates[place]!))];
  const { name, expected } = failed[0]!;
  throw new MillraceError('CONFLICT', `The record is not at version ${expected}`, { topic: name });
}

function askEmit(event: Subject): void {
  ask('emit', event);
}

function apply(write: TransactionWrite, update: PendingUpdate, isHeld: boolean, limits: Limits): void {
  if (write.guard) {
    // These patches may fail, which tells the user something about the stored value.
    ask('read', write);
    try {
      patchedValue(write, patchOf(write, limits), update.state);
    } catch (error) {
      throw withTopic(write.name, error);
    }
  }
  const wait = update.add(write, isHeld);
  if (wait) throw wait;
  const outcome = update.outcomes[0]!;
  if (typeof outcome !== 'number') throw withTopic(write.name, outcome.kind === 'refused' ? outcome.error : undefined);
}

/** A hold delays other writers, so only one who may write all the records gets it, and never twice in a row. */
function mayHold({ transaction, updates, isHolder }: Attempt): boolean {
  if (!transaction.wantsHold || transaction.recordCount === 0 || isHolder) return false;
  let mayWriteAll = true;
  askAll(transaction.writes, (write, index) => (mayWriteAll &&= mayRewrite(write, updates[index]!)));
  return mayWriteAll;
}

/** Whether the `write` rule lets the user store the record as it is. */
function mayRewrite(write: TransactionWrite, { state }: PendingUpdate): boolean {
  return isAllowed('hold', write, new RecordChange(state, state.value, true));
}
