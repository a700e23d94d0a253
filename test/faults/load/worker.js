const SHARED = ['shared-1', 'shared-2'];
const CALL_MS = 3000;
/** With this many operations unanswered, a worker skips its turn. */
const MOST_PENDING = 200;

/** Each write adds its id to the record's `log`, so the stored value says which were applied, and in what order. */
const withWrite = (value, id) => ({ count: (value?.count ?? 0) + 1, log: [...(value?.log ?? []), id] });

/** One user's share of one round: it writes, emits and calls, and keeps a copy of all that the others do. */
export class Worker {
  /** The records that it has open and writes to. */
  handles = new Map();
  #user;
  #round;
  #journal;
  #dice;
  #watch;
  #watched = new Map();
  #subscriptions;
  #moves = [];
  #pending = 0;
  #lastId = 0;

  constructor(user, round, journal, dice) {
    this.name = user.name;
    this.#user = user;
    this.#round = round;
    this.#journal = journal;
    this.#dice = dice;

    const { records } = user.client;
    // Redoes the write on what is stored, so that a conflict which goes unnoticed shows as a lost write.
    const merge = ({ local, remote }) => withWrite(remote, local.log.at(-1));
    for (const name of [...SHARED, user.name].map((each) => `records/${round}/${each}`)) {
      this.handles.set(name, records.open(name, { merge }));
    }
    this.#watch = records.watch(`records/${round}/*`, (value, { name, version }) =>
      this.#watched.set(name, value && { value, version }),
    );
    this.#subscriptions = [this.#subscribe('plain'), this.#subscribe('kept')];
  }

  get isLive() {
    return this.#allHandles().every(({ status }) => status === 'live');
  }

  /** Makes one move. Every kind comes once in each few, so that no wait for progress depends on luck. */
  step() {
    if (this.#pending >= MOST_PENDING) return;
    if (this.#moves.length === 0) {
      this.#moves = this.#dice.shuffle([
        () => this.#write(this.#dice.pick([this.#patch, this.#patchUnopened])),
        () => this.#write(this.#dice.pick([this.#set, this.#update])),
        () => this.#emit('plain'),
        () => this.#emit('kept'),
        () => this.#call(),
      ]);
    }
    this.#pending++;
    this.#moves
      .pop()()
      .then(() => this.#pending--);
  }

  /** Makes an extra write, to the record that nobody else writes, and returns the journal's entry. */
  writeOwn() {
    this.#write(this.#patch, `records/${this.#round}/${this.name}`);
    return this.#journal.writes.at(-1);
  }

  /** Its copies of the records called `names`. */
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
    const inbox = { reader: this.name, hasHistory: topic === 'kept', ids: [], gaps: [] };
    this.#journal.inboxes.push(inbox);
    return this.#user.client.events.subscribe(`${topic}/${this.#round}/*`, (id) => inbox.ids.push(id), {
      onGap: () => inbox.gaps.push(performance.now()),
    });
  }

  #begin() {
    return { id: `${this.#round}.${this.name}.${++this.#lastId}`, author: this.name };
  }

  #write(how, name = this.#dice.pick([...this.handles.keys()])) {
    const write = { ...this.#begin(), name };
    return this.#journal.track(this.#journal.writes, write, how(write, this.handles.get(name)));
  }

  #patch = ({ id }, handle) => handle.patch(operationsFor(id));
  #patchUnopened = ({ id, name }) => this.#user.client.records.patch(name, operationsFor(id));
  #set = ({ id }, handle) => handle.set(withWrite(handle.value, id));
  #update = ({ id }, handle) => handle.update((value) => withWrite(value, id));

  #emit(topic) {
    const event = { ...this.#begin(), hasHistory: topic === 'kept' };
    const promise = this.#user.client.events.emit(`${topic}/${this.#round}/${this.name}`, event.id, { confirm: true });
    return this.#journal.track(this.#journal.events, event, promise, () => (event.connection = this.#user.connections));
  }

  #call() {
    const call = this.#begin();
    const promise = this.#user.client.rpc.call('work', call.id, { timeout: CALL_MS });
    return this.#journal.track(this.#journal.calls, call, promise, (result) => (call.result = result));
  }
}

function operationsFor(id) {
  return [
    { op: 'increment', path: 'count', by: 1 },
    { op: 'insert', path: 'log', item: id },
  ];
}
