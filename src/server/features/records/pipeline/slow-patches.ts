// Applies a long patch to a large value in slices. Its write steps aside meanwhile, as it does for an async rule, and is
// tried again once the result is there. The result is of use only if the record has not changed by then.
/* oxlint-disable typescript/only-throw-error -- A `RuleWait` is no failure, and a kept error is thrown as it was. */

import { asJob } from '../../../support/slices.ts';
import type { Write } from '../adapter.ts';
import type { CheckedPatch } from '../value/checked-patch.ts';
import type { RecordValue } from '../value/record-value.ts';
import type { Entry } from './store.ts';
import { isSameState, RuleWait, UNHELD_RUNS } from './verdicts.ts';

/** A patch is slow past this product of its operations and the value's bytes, which takes about a millisecond. */
const SLOW_WORK = 2 ** 26;
/** After this many runs in vain, as when an async rule needs the hold too, the patch is applied without a break. */
const MAX_RUNS = 2 * UNHELD_RUNS;

interface Run {
  readonly state: Entry;
  readonly count: number;
  wait: RuleWait | undefined;
  outcome?: { readonly value: RecordValue | undefined } | { readonly error: unknown };
}

const runs = new WeakMap<Write, Run>();

/** The value that `patch` makes of `state`. Throws why it cannot be applied, or a `RuleWait`. */
export function patchedValue(
  write: Write,
  patch: CheckedPatch,
  state: Entry,
  isHeld: boolean,
): RecordValue | undefined {
  const before = state.value;
  if (!before || patch.length * before.size < SLOW_WORK) return patch.applyTo(before);
  const last = runs.get(write);
  if (last?.wait) throw last.wait;
  if (last?.outcome && isSameState(last.state, state)) {
    if ('error' in last.outcome) throw last.outcome.error;
    return last.outcome.value;
  }
  const count = last?.count ?? 0;
  if (count >= MAX_RUNS) return patch.applyTo(before);
  if (count >= UNHELD_RUNS && !isHeld) throw new RuleWait(undefined);

  const run: Run = { state, count: count + 1, wait: undefined };
  const end = (outcome: NonNullable<Run['outcome']>): void => void Object.assign(run, { outcome, wait: undefined });
  const job = asJob(before.size, patch.steps(before), 'patch', write.writer.connection);
  run.wait = new RuleWait(
    job.then(
      (value) => end({ value }),
      (error: unknown) => end({ error }),
    ),
  );
  runs.set(write, run);
  throw run.wait;
}
