// Shares the event loop among work whose length a client decides, such as converting a large value or handling a burst
// of messages. In each turn of the loop, new work runs at once for `DIRECT_MS`. What does not fit becomes a job, and
// the jobs together get `JOBS_MS` more. All nodes of a thread share this state, as they share the event loop.

import { FairQueue } from './fair-queue.ts';
import type { Wait } from './wait.ts';

/** Work on up to this many bytes is done at once. Longer work yields after about as many. */
export const SLICE_BYTES = 32 * 1024;
const DIRECT_MS = 3;
const JOBS_MS = 3;
const BRIEF_MS = 2;
/** The jobs also stop once those of this total size have finished, since their callers go on to copy or send results. */
const FINISHED_BYTES = 2 * 1024 * 1024;
/** The total size of the steps that `waitIfBusy` lets through at once in a turn. Their cost may show only later. */
const DIRECT_BYTES = 1024 * 1024;
/** The size that a step counts as if it is given none. */
const STEP_BYTES = 1024;

/** A computation that yields wherever it can be interrupted. It must end, since others of its size wait for that. */
export type Work<T> = Generator<void, T, void>;

/** Any label. A job never waits in line behind those of another kind. */
type Kind = string | number;

/**
 * Whom a job is for, such as a connection. Owners take turns, and each one's jobs keep their order. Work of which a
 * connection has only one job at a time needs none.
 */
type Owner = object | undefined;

interface Queue {
  /** The job that is under way, or next. */
  first: Job;
  readonly others: FairQueue<Job>;
}

interface Job {
  readonly bytes: number;
  /** Missing if the caller does the work, once it is resolved. */
  readonly work: Work<unknown> | undefined;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

/**
 * One queue for each kind and class of sizes, of which only the first job is under way. The queues take turns, so a job
 * never waits for a much larger one or for a flood of another kind, and only a few jobs hold their working memory at a
 * time.
 */
const queues = new Map<string, Queue>();
let isScheduled = false;
/** When this turn's time for new work ends, or 0 if nobody has asked yet. */
let directUntil = 0;
let directBytes = 0;

/** Whether new work has used up this turn's time, which counts from the first call. It reads the clock. */
export function isTurnOver(): boolean {
  const now = performance.now();
  if (directUntil > 0) return now >= directUntil;
  directUntil = now + DIRECT_MS;
  schedule();
  return false;
}

/** Runs `work` on an input of `bytes`: at once if that is small, and otherwise as a job. */
export function inSlices<T>(bytes: number, work: Work<T>, owner?: Owner): T | Promise<T> {
  return bytes <= SLICE_BYTES ? atOnce(work) : asJob(bytes, work, '', owner);
}

/** Runs `work` at once for as long as the turn has time, and the rest of it as a job. */
export function whileTurnLasts<T>(bytes: number, work: Work<T>, kind?: Kind): T | Promise<T> {
  while (!isTurnOver()) {
    const step = work.next();
    if (step.done) return step.value;
  }
  return asJob(bytes, work, kind);
}

/** Runs `work` at once for `BRIEF_MS`, however busy the turn is, and any rest of it as a job. */
export function unlessLong<T>(bytes: number, work: Work<T>, kind: Kind, owner: Owner): T | Promise<T> {
  const deadline = performance.now() + BRIEF_MS;
  do {
    const step = work.next();
    if (step.done) return step.value;
  } while (performance.now() < deadline);
  return asJob(bytes, work, kind, owner);
}

/** Runs `work` in slices, in its turn among the jobs of its kind and about its size. `bytes` measures its input. */
export function asJob<T>(bytes: number, work: Work<T>, kind: Kind = '', owner?: Owner): Promise<T> {
  return new Promise<T>((resolve, reject) => enqueue(kind, owner, { bytes, work, resolve, reject }));
}

/**
 * For async code that is about to do a short step, or to handle `bytes`: resolves in its turn. What the caller then
 * does, up to its next wait for I/O, counts as the jobs' time.
 */
export function nextSlice(kind: Kind = '', bytes = STEP_BYTES, owner?: Owner): Promise<void> {
  return new Promise<void>((resolve, reject) => enqueue(kind, owner, { bytes, work: undefined, resolve, reject }));
}

/** Like `nextSlice`, but returns nothing if the step may run at once. */
export function waitIfBusy(kind: Kind, bytes = STEP_BYTES): Wait {
  if (isTurnOver() || directBytes >= DIRECT_BYTES) return nextSlice(kind, bytes);
  directBytes += bytes;
}

export function atOnce<T>(work: Work<T>): T {
  for (;;) {
    const step = work.next();
    if (step.done) return step.value;
  }
}

function enqueue(kind: Kind, owner: Owner, job: Job): void {
  const key = `${kind} ${Math.floor(Math.log2(job.bytes) / 2)}`;
  const queue = queues.get(key);
  if (queue) queue.others.push(owner, job);
  else queues.set(key, { first: job, others: new FairQueue() });
  schedule();
}

function schedule(): void {
  if (isScheduled) return;
  isScheduled = true;
  setImmediate(startJobs);
}

function startJobs(): void {
  if (queues.size > 0) runJobs(performance.now() + JOBS_MS, 0);
  else endTurn();
}

function runJobs(deadline: number, finishedBytes: number): void {
  const hasTime = (): boolean => finishedBytes < FINISHED_BYTES && performance.now() < deadline;
  // A queue is moved to the end of the map after each step, where this loop meets it again.
  for (const [key, queue] of queues) {
    const job = queue.first;
    const isFinished = advance(job);
    if (isFinished) finishedBytes += job.bytes;
    const next = isFinished ? queue.others.shift() : job;
    queues.delete(key);
    if (next) {
      queue.first = next;
      queues.set(key, queue);
    }
    if (!job.work) return afterMicrotasks(() => (hasTime() ? runJobs(deadline, finishedBytes) : endTurn()));
    if (!hasTime()) break;
  }
  endTurn();
}

/** Node runs a tick that a microtask has queued only when no microtask is left. */
function afterMicrotasks(callback: () => void): void {
  queueMicrotask(() => process.nextTick(callback));
}

function endTurn(): void {
  directUntil = directBytes = 0;
  isScheduled = false;
  if (queues.size > 0) schedule();
}

/** Returns whether the job has finished. */
function advance(job: Job): boolean {
  try {
    const step = job.work?.next();
    if (step && !step.done) return false;
    job.resolve(step?.value);
  } catch (error) {
    job.reject(error);
  }
  return true;
}
