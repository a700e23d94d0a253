/** All that the clients did and saw in one round, as plain data for the checker. Times are of `performance.now()`. */
export class Journal {
  /** These three hold operations: `{ id, author, sentAt, settledAt, outcome }`, where that is 'confirmed' or a code. */
  writes = [];
  events = [];
  calls = [];
  /** One for each subscription: `{ reader, hasHistory, ids, gaps }`, the events in order and the times of `onGap`. */
  inboxes = [];
  /** The id of a call for each time that a provider ran it. */
  runs = [];
  /** `{ name, host, from, to }`: a listener on `host` provided `name`. */
  terms = [];
  /** `{ host, from, to }`: listeners on `host` could not be told to stop. */
  deafSpells = [];
  /** `{ from, to }`, if Redis itself lost what it stored between those times. */
  loss;
  /** What reached a client's 'error' listener, or a host's log. */
  errors = [];

  /** Adds `operation` to `list`, and its outcome when `promise` has one. `onConfirmed` may note more. */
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
