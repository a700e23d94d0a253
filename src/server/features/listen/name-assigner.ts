import { hasWildcard } from '../../../protocol/names.ts';
import { SelectorIndex } from '../../../protocol/selector-index.ts';
import type { Log } from '../../support/log.ts';
import { Worklist } from '../../support/worklist.ts';
import type { Candidate, Demand, ListenSink } from './adapter.ts';

/**
 * Chooses one listener for each name that has demand, by the rules of `ListenAdapter`. If that listener declines or is
 * removed, the name goes to another. Only one assigner may have the final say on a name.
 */
export class NameAssigner {
  readonly #sink: ListenSink;
  readonly #queues = new SelectorIndex<ListenerQueue>();
  readonly #assignments = new Map<string, Assignment>();
  readonly #toAssign: Worklist<string>;

  constructor(sink: ListenSink, log: Log) {
    this.#toAssign = new Worklist(
      (name) => this.#assign(this.#assignments.get(name)),
      log,
      () => this.#assignments.keys(),
    );
    this.#sink = sink;
  }

  /** Returns a function that removes the candidate, and reassigns its names without notifying it. Call it once. */
  add(selector: string, candidate: Candidate): () => void {
    const queue = this.#queues.get(selector) ?? new ListenerQueue();
    const listener: QueuedListener = { candidate, queue, names: 0, isRemoved: false };
    const isFirst = queue.isEmpty;
    queue.moveToEnd(listener);
    if (isFirst) {
      this.#queues.set(selector, queue);
      this.#sink.onListened(selector, true);
    }
    this.#reassignSoon(selector);
    return () => this.#remove(selector, listener);
  }

  /** `demand` is that of all nodes together. */
  setDemand(name: string, demand: Demand | undefined): void {
    let assignment = this.#assignments.get(name);
    if (assignment?.demand === demand) return;
    if (demand === undefined) {
      this.#assignments.delete(name);
      return this.#stopHolder(assignment!);
    }
    if (!assignment) this.#assignments.set(name, (assignment = new Assignment(name, demand)));
    assignment.demand = demand;
    assignment.isLeftover = demand === assignment.holder?.candidate.actor.clientId;
    if (assignment.isLeftover) this.#stopHolder(assignment);
    else this.#assign(assignment);
  }

  #remove(selector: string, listener: QueuedListener): void {
    listener.isRemoved = true;
    listener.queue.delete(listener);
    if (listener.names > 0) this.#reassignSoon(selector);
    if (!listener.queue.isEmpty) return;
    this.#queues.delete(selector);
    this.#sink.onListened(selector, false);
  }

  #reassignSoon(selector: string): void {
    if (hasWildcard(selector)) this.#toAssign.addAll();
    else this.#toAssign.add(selector);
  }

  #assign(assignment: Assignment | undefined): void {
    if (!assignment) return;
    if (assignment.holder?.isRemoved) this.#unassign(assignment);
    if (assignment.holder || assignment.isLeftover) return;
    const listener = this.#choose(assignment);
    if (!listener) return;
    listener.queue.moveToEnd(listener);
    listener.names++;
    assignment.holder = listener;
    assignment.stop = listener.candidate.start(assignment.name, (isAccepted) => {
      if (isAccepted) return this.#setProvided(assignment, true);
      (assignment.declinedBy ??= new WeakSet()).add(listener);
      this.#unassign(assignment);
      this.#assign(assignment);
    });
  }

  /** Takes the next eligible listener of each matching selector, and returns the one that has the fewest names. */
  #choose({ name, demand, declinedBy }: Assignment): QueuedListener | undefined {
    let best: QueuedListener | undefined;
    for (const queue of this.#queues.match(name)) {
      const listener = queue.next(demand, declinedBy);
      if (listener && (!best || listener.names < best.names)) best = listener;
    }
    return best;
  }

  #stopHolder(assignment: Assignment): void {
    if (!assignment.holder?.isRemoved) assignment.stop?.();
    this.#unassign(assignment);
  }

  #unassign(assignment: Assignment): void {
    if (assignment.holder) assignment.holder.names--;
    assignment.holder = assignment.stop = undefined;
    this.#setProvided(assignment, false);
  }

  #setProvided(assignment: Assignment, isProvided: boolean): void {
    if (assignment.isProvided === isProvided) return;
    assignment.isProvided = isProvided;
    this.#sink.onProvided(assignment.name, isProvided);
  }
}

interface QueuedListener {
  readonly candidate: Candidate;
  readonly queue: ListenerQueue;
  /** How many names it holds. */
  names: number;
  isRemoved: boolean;
}

/**
 * The listeners with one selector, in round-robin order: by client, and within each client by listener. So passing over
 * a client takes one step, however many listeners it has.
 */
class ListenerQueue {
  readonly #byClient = new Map<string, Set<QueuedListener>>();

  get isEmpty(): boolean {
    return this.#byClient.size === 0;
  }

  /** The first listener that is not of the client `except`, and has not declined. */
  next(except: string, declinedBy: WeakSet<QueuedListener> | undefined): QueuedListener | undefined {
    for (const [clientId, listeners] of this.#byClient) {
      if (clientId === except) continue;
      for (const listener of listeners) if (!declinedBy?.has(listener)) return listener;
    }
    return undefined;
  }

  /** Adds the listener if it is new. */
  moveToEnd(listener: QueuedListener): void {
    const { clientId } = listener.candidate.actor;
    const listeners = this.#byClient.get(clientId) ?? new Set();
    listeners.delete(listener);
    this.#byClient.delete(clientId);
    this.#byClient.set(clientId, listeners.add(listener));
  }

  delete(listener: QueuedListener): void {
    const { clientId } = listener.candidate.actor;
    const listeners = this.#byClient.get(clientId);
    if (listeners?.delete(listener) && listeners.size === 0) this.#byClient.delete(clientId);
  }
}

/** A name that clients have demand for, and the listener that it is assigned to. */
class Assignment {
  readonly name: string;
  demand: Demand;
  holder: QueuedListener | undefined;
  stop: (() => void) | undefined;
  isProvided = false;
  declinedBy: WeakSet<QueuedListener> | undefined;
  /**
   * True if the only demand comes from the last provider's own client. That demand is ignored: otherwise two listeners
   * that each open the record they provide would pass it back and forth for ever.
   */
  isLeftover = false;

  constructor(name: string, demand: Demand) {
    this.name = name;
    this.demand = demand;
  }
}
