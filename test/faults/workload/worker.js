import { isRuled } from './write-rule.js';

const SHARED = ['shared', 'large', 'ruled'];
/** Makes a value large enough that a store appends its patches. */
const PADDING = 'x'.repeat(5000);
const CALL_MS = 3000;
/** With this many operations pending, a worker skips its step. */
const MAX_PENDING = 200;

/** Each write adds its id to the record's `log`, so the stored value says which were applied, and in what order. */
const withWrite = (value, id) => ({ ...value, count: (value?.count ?? 0) + 1, log: [...(value?.log ?? []), id] });

/**
 * One user's load in one round. It writes, emits and calls, and subscribes to the records and events of all workers.
 */
export class Worker {
  /** The handles of the records that this worker writes to, by name. */
  handles = new Map();
  #user;
  #round;
  #history;
  #random;
  #watch;
  #watched = new Map();
  #subscriptions;
  #nextOperations = [];
  #pending = 0;
  #lastId = 0;

  constructor(user, round, history, random) {
    this.name = user.name;
    this.#user = user;
    this.#round = round;
    this.#history = history;
    this.#random = random;

    const { records } = user.client;
    // Redoes the write on what is stored, so that a conflict which goes unnoticed shows as a lost write.
    const merge = ({ local, remote }) => withWrite(remote, local.log.at(-1));
    for (const name of [...SHARED, user.name].map((each) => `records/${round}/${each}`)) {
      this.handles.set(name, records.open(name, { merge }));
    }
    this.#watch = records.watch(`records/${round}/*`, (value, { name, version }) =>
      this.#watched.set(name, value && { value, version }),
    );
    this.#subscriptions = [this.#subscribe('plain'), this.#subscribe('with-history')];
  }

  get isLive() {
    return this.#allHandles().every(({ status }) => status === 'live');
  }

  /** Starts one operation. The kinds come in shuffled cycles, so that no wait for progress depends on luck. */
  step() {
    if (this.#pending >= MAX_PENDING) return;
    if (this.#nextOperations.length === 0) {
      this.#nextOperations = this.#random.shuffle([
        () => this.#write(this.#random.pick([this.#patch, this.#patchUnopened])),
        () => this.#write(this.#random.pick([this.#set, this.#update])),
        () => this.#emit('plain'),
        () => this.#emit('with-history'),
        () => this.#call(),
      ]);
    }
    this.#pending++;
    this.#nextOperations
      .pop()()
      .then(() => this.#pending--);
  }

  /** Makes an extra write to the record that only this worker writes, and returns the write's entry in the history. */
  writeOwn() {
    this.#write(this.#patch, `records/${this.#round}/${this.name}`);
    return this.#history.writes.at(-1);
  }

  /** This worker's copies of records: those of its open handles, and those of `names` that its watch has received. */
  copies(names) {
    const opened = [...this.handles].map(([name, { status, value, version }]) => {
      return { holder: `${this.name}'s handle`, name, status, record: value && { value, version } };
    });
    const watched = names.map((name) => {
      return { holder: `${this.name}'s watch`, name, status: this.#watch.status, record: this.#watched.get(name) };
    });
    return [...opened, ...watched];
  }

  close() {
    for (const handle of this.#allHandles()) handle.close();
  }

  #allHandles() {
    return [...this.handles.values(), this.#watch, ...this.#subscriptions];
  }

  #subscribe(topic) {
    const subscription = { subscriber: this.name, hasEventHistory: topic === 'with-history', ids: [], gaps: [] };
    this.#history.subscriptions.push(subscription);
    return this.#user.client.events.subscribe(`${topic}/${this.#round}/*`, (id) => subscription.ids.push(id), {
      onGap: () => subscription.gaps.push(performance.now()),
    });
  }

  #begin() {
    return { id: `${this.#round}.${this.name}.${++this.#lastId}`, sender: this.name };
  }

  #write(how, name = this.#random.pick([...this.handles.keys()])) {
    const write = { ...this.#begin(), name };
    // A whole value could hold an earlier write of this worker's, which the rule may yet deny.
    const promise = (isRuled(name) ? this.#patch : how)(write, this.handles.get(name));
    return this.#history.track(this.#history.writes, write, promise);
  }

  #patch = ({ id }, handle) => handle.patch(operationsFor(id));
  #patchUnopened = ({ id, name }) => {
    const padding = name.endsWith('/large') && !this.handles.get(name).value?.padding;
    const operations = [...operationsFor(id), ...(padding ? [{ op: 'set', path: 'padding', value: PADDING }] : [])];
    return this.#user.client.records.patch(name, operations);
  };
  #set = ({ id }, handle) => handle.set(withWrite(handle.value, id));
  #update = ({ id }, handle) => handle.update((value) => withWrite(value, id));

  #emit(topic) {
    const name = `${topic}/${this.#round}/${this.name}`;
    const event = { ...this.#begin(), name, hasEventHistory: topic === 'with-history' };
    const promise = this.#user.client.events.emit(name, event.id, { confirm: true });
    return this.#history.track(this.#history.events, event, promise, () => (event.connection = this.#user.connections));
  }

  #call() {
    const call = { ...this.#begin(), name: 'work' };
    const promise = this.#user.client.rpc.call(call.name, call.id, { timeout: CALL_MS });
    return this.#history.track(this.#history.calls, call, promise, (result) => (call.result = result));
  }
}

function operationsFor(id) {
  return [
    { op: 'increment', path: 'count', by: 1 },
    { op: 'insert', path: 'log', item: id },
  ];
}
