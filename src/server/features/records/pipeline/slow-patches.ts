// Decodes and applies the patches of one write or transaction in slices, if that takes long. The request steps aside
// meanwhile, as it does for an async rule, and is tried again once the results are there. A result is of use only if its
// record has not changed by then.
/* oxlint-disable typescript/only-throw-error -- A `RuleWait` is no failure, and a kept error is thrown as it was. */

import { setImmediate as nextTurn } from 'node:timers/promises';
import { MessageType } from '../../../../protocol/codec.generated.ts';
import type { Limits } from '../../../config/limits.ts';
import { SLICE_BYTES, unlessLong, type Work } from '../../../support/slices.ts';
import type { Transaction, TransactionWrite, Writer } from '../adapter.ts';
import { CheckedPatch } from '../value/checked-patch.ts';
import { RecordValue } from '../value/record-value.ts';
import type { Entry } from './store.ts';
import { isSameState, RuleWait, UNHELD_RUNS } from './verdicts.ts';

/** A byte of operations takes about as long as this many bytes of the value that they apply to. */
const OPERATION_WEIGHT = 64;
/** After this many jobs in vain, as when an async rule needs the hold too, the patches are applied without a break. */
const MAX_JOBS = 2 * UNHELD_RUNS;

type Outcome<T> = { readonly result: T } | { readonly error: unknown };

/** What is known of one write ahead of its next try. */
interface Prepared {
  patch?: Outcome<CheckedPatch>;
  /** What the patch makes of `state`. */
  value?: Outcome<RecordValue | undefined>;
  state?: Entry;
  /** What a transaction's `steps` come to. */
  combined?: Outcome<RecordValue | undefined>;
}

/** Anything that has a record's present entry. */
interface Target {
  readonly state: Entry;
}

const prepared = new WeakMap<TransactionWrite, Prepared>();
/** For a request that has had to step aside: how often, and the job that is running for it. */
const jobs = new WeakMap<object, { readonly count: number; wait: RuleWait | undefined }>();

/**
 * A job holds its records and their new values in memory, and the next request may well be for the same records. So a
 * writer has one job at a time, and its other costly requests wait here with nothing prepared.
 */
class WriterJobs {
  running: Promise<void> | undefined;
  #lastWoken: Promise<void> = Promise.resolve();

  start(job: Promise<void>): void {
    const running: Promise<void> = job.finally(() => {
      if (this.running === running) this.running = undefined;
    });
    this.running = running;
  }

  /** Wakes one request in a turn of the event loop, so that it can start a job before the next is woken in vain. */
  wait(): Promise<void> {
    return (this.#lastWoken = this.#lastWoken.then(async () => {
      await nextTurn();
      while (this.running) await this.running;
    }));
  }
}

const jobsByWriter = new WeakMap<Writer, WriterJobs>();

/** Whether the write's patches are worth a look at the clock. */
export function mayBeSlow(write: TransactionWrite, state: Entry): boolean {
  return costOf(write, state) > SLICE_BYTES;
}

/**
 * Does the work of the functions below ahead, for all of a request's `writes`, each on the target at its index. Throws a
 * `RuleWait` if that takes long. `isHeld` says that other writes to the records wait for this request.
 */
export function preparePatches(
  request: TransactionWrite | Transaction,
  writes: readonly TransactionWrite[],
  targets: readonly Target[],
  limits: Limits,
  isHeld: boolean,
): void {
  let cost = 0;
  for (let index = 0; index < writes.length; index++) cost += costOf(writes[index]!, targets[index]!.state);
  if (cost <= SLICE_BYTES) return;
  const { count = 0, wait } = jobs.get(request) ?? {};
  if (wait) throw wait;
  const due = writes
    .map((write, index) => ({ write, state: targets[index]!.state }))
    .filter(({ write, state }) => costOf(write, state) > 0 && !isPrepared(write, state));
  if (due.length === 0 || count >= MAX_JOBS) return;
  if (count >= UNHELD_RUNS && !isHeld) throw new RuleWait(undefined);
  const own = jobsByWriter.get(request.writer) ?? new WriterJobs();
  if (own.running && !isHeld) throw new RuleWait(own.wait());

  const rest = unlessLong(cost, prepareAll(due, limits), 'patch', request.writer);
  if (!rest) return;
  const job = { count: count + 1, wait: undefined as RuleWait | undefined };
  jobs.set(request, job);
  job.wait = new RuleWait(rest.then(() => (job.wait = undefined)));
  own.start(job.wait.answered!);
  jobsByWriter.set(request.writer, own);
  throw job.wait;
}

/** The write's operations on the stored value: its patch or its guard. Throws if they are malformed or past a limit. */
export function patchOf(write: TransactionWrite, limits: Limits): CheckedPatch {
  const known = prepared.get(write)?.patch;
  return known ? resultOf(known) : CheckedPatch.decode(operationsOf(write)!, limits);
}

/** The value that the write's `patch` makes of `state`. Throws why it cannot be applied. */
export function patchedValue(write: TransactionWrite, patch: CheckedPatch, state: Entry): RecordValue | undefined {
  const known = prepared.get(write);
  return known?.value && isSameState(known.state!, state) ? resultOf(known.value) : patch.applyTo(state.value);
}

/** The value that a write's `steps` come to. Call `preparePatches` first. Throws why one cannot be applied. */
export function combinedValue(write: TransactionWrite): RecordValue | undefined {
  return resultOf(prepared.get(write)!.combined!);
}

function operationsOf({ type, body, guard }: TransactionWrite): Uint8Array | undefined {
  return type === MessageType.Patch ? body : guard;
}

function costOf(write: TransactionWrite, { value }: Entry): number {
  const operations = operationsOf(write);
  // Steps are rare, so they are always prepared.
  const stepsCost = write.steps ? 2 * SLICE_BYTES : 0;
  return stepsCost + (operations ? 1 + OPERATION_WEIGHT * operations.length + (value?.size ?? 0) : 0);
}

function isPrepared(write: TransactionWrite, state: Entry): boolean {
  const known = prepared.get(write)?.state;
  return known !== undefined && (!operationsOf(write) || isSameState(known, state));
}

function* prepareAll(due: readonly (Target & { readonly write: TransactionWrite })[], limits: Limits): Work<void> {
  for (const [index, { write, state }] of due.entries()) {
    if (index > 0) yield;
    const known: Prepared = { ...prepared.get(write), state };
    const operations = operationsOf(write);
    if (write.steps) known.combined ??= yield* outcomeOf(combine(write.steps, limits));
    if (operations) known.patch ??= yield* outcomeOf(CheckedPatch.decoding(operations, limits));
    if (known.patch && 'result' in known.patch)
      known.value = yield* outcomeOf(known.patch.result.applying(state.value));
    prepared.set(write, known);
  }
}

function* combine(steps: NonNullable<TransactionWrite['steps']>, limits: Limits): Work<RecordValue | undefined> {
  let value: RecordValue | undefined;
  for (const { type, body } of steps) {
    if (type === MessageType.Patch) value = yield* (yield* CheckedPatch.decoding(body, limits)).applying(value);
    else value = type === MessageType.Put ? new RecordValue(body) : undefined;
    yield;
  }
  return value;
}

function* outcomeOf<T>(work: Work<T>): Work<Outcome<T>> {
  try {
    return { result: yield* work };
  } catch (error) {
    return { error };
  }
}

function resultOf<T>(outcome: Outcome<T>): T {
  if ('error' in outcome) throw outcome.error;
  return outcome.result;
}
