/**
 * All that the clients did and observed in one round, as plain data for the checkers. Times are from
 * `performance.now()`.
 */
export class OperationHistory {
  /**
   * `writes`, `events` and `calls` hold operations: `{ id, name, sender, sentAt, settledAt, outcome }`. The outcome is
   * 'confirmed' or an error code.
   */
  writes = [];
  events = [];
  calls = [];
  /** The writes of clients with an offline store. `isStored` is set once `stored()` has resolved for one. */
  storedWrites = [];
  /** The writes of records with a `ttl`. Each has the `reads` and `renewals` that followed it. */
  locks = [];
  /** Transfers have the `names` of their two accounts. */
  transactions = [];
  /** How many totals of the accounts were seen, and `{ holder, total }` for each that was not 0. */
  totalsSeen = 0;
  wrongTotals = [];
  /** Who saw a state that only write skew can make. */
  skews = [];
  /**
   * `{ subscriber, hasEventHistory, ids, gaps }`: the ids of the events received, in order, and the times of `onGap`.
   */
  subscriptions = [];
  /**
   * `{ reader, writes, failure }`: the `{ name, id, reader }` of each change that a feed got, in order, and the code of the
   * error that ended it. `consumer` has the same for all the handles of the shared consumer together.
   */
  feeds = [];
  consumer = { reader: 'the consumer', writes: [], failure: undefined };
  /** The id of a call for each time that a provider ran it. */
  runs = [];
  /** `{ name, host, from, to }`: a listener on `host` provided `name` during this period. */
  providerPeriods = [];
  /** `{ host, from, to }`: listeners on `host` could not be told to stop during this period. */
  unreachablePeriods = [];
  /**
   * `{ from, to }`, if Redis itself lost what it stored between those times. If only one primary of a Redis Cluster did,
   * `covers(kind, name)` says whether it had a name's 'record', its 'history' or its other 'services'.
   */
  loss;
  /** `{ from, to, covers }`: some slots of a Redis Cluster were down or moving during this period. */
  outages = [];
  /** The errors that clients emitted as 'error' events. */
  errors = [];

  /** Adds `operation` to `list`, and records its outcome when `promise` settles. `onConfirmed` may add more fields. */
  async track(list, operation, promise, onConfirmed) {
    list.push(Object.assign(operation, { sentAt: performance.now() }));
    try {
      const result = await promise;
      operation.outcome = 'confirmed';
      onConfirmed?.(result);
    } catch (error) {
      operation.outcome = error.code ?? String(error);
    }
    operation.settledAt = performance.now();
  }
}
