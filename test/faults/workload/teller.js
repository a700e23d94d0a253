const ACCOUNTS = ['a', 'b', 'c', 'd', 'e'];
const DOCTORS = ['ada', 'bo'];
/** A transaction is begun in one of this many steps. */
const STEPS_PER_TRANSACTION = 3;
const MAX_PENDING = 10;

export const accountsOf = (round) => ACCOUNTS.map((name) => `bank/${round}/${name}`);
export const doctorsOf = (round) => DOCTORS.map((name) => `on-call/${round}/${name}`);
const totalOf = (values) => [...values].reduce((sum, value) => sum + (value?.balance ?? 0), 0);

/**
 * One user's transactions in one round. It moves money between accounts that start at 0, and adds each transfer's id to
 * the `log` of both. It also lets one of two doctors go off call if the other is not, which goes wrong under write skew.
 * Meanwhile it notes each total but 0 that its open handles, its feed or a transaction show.
 */
export class Teller {
  #user;
  #round;
  #history;
  #random;
  #accounts;
  #doctors;
  #feed;
  #steps = 0;
  #pending = 0;

  constructor(user, round, history, random) {
    this.#user = user;
    this.#round = round;
    this.#history = history;
    this.#random = random;
    const { records } = user.client;
    this.#accounts = accountsOf(round).map((name) => records.open(name));
    this.#doctors = doctorsOf(round).map((name) => records.open(name));
    for (const handle of [...this.#accounts, ...this.#doctors]) handle.subscribe(() => this.#audit());

    const fed = new Map();
    this.#feed = records.changes(`bank/${round}/*`, ({ name, value, last }) => {
      fed.set(name, value);
      if (last) this.#noteTotal('feed', totalOf(fed.values()));
    });
    // The checker of feeds says whether a position may be lost.
    this.#feed.on('status', () => {});
  }

  get isLive() {
    return [...this.#accounts, ...this.#doctors, this.#feed].every(({ status }) => status === 'live');
  }

  step() {
    if (this.#steps++ % STEPS_PER_TRANSACTION > 0 || this.#pending >= MAX_PENDING) return;
    const operation = { id: `${this.#round}.${this.#user.name}.t${this.#steps}`, sender: this.#user.name };
    const work = this.#random.pick([this.#patchBoth, this.#readAndSetBoth, this.#changeShift, this.#readTotal]);
    if (work === this.#patchBoth || work === this.#readAndSetBoth) {
      operation.names = this.#random.shuffle(accountsOf(this.#round)).slice(0, 2);
    }
    const onConfirmed = (total) => total === undefined || this.#noteTotal('transaction', total);
    const promise = this.#user.client.transaction((tx) => work(tx, operation));
    this.#pending++;
    void this.#history.track(this.#history.transactions, operation, promise, onConfirmed).then(() => this.#pending--);
  }

  close() {
    for (const handle of [...this.#accounts, ...this.#doctors, this.#feed]) handle.close();
  }

  #patchBoth = (tx, { id, names }) => {
    for (const [index, name] of names.entries()) {
      tx.patch(name, [
        { op: 'increment', path: 'balance', by: index ? 1 : -1 },
        { op: 'insert', path: 'log', item: id },
      ]);
    }
  };

  #readAndSetBoth = async (tx, { id, names }) => {
    for (const [index, name] of names.entries()) {
      const { balance = 0, log = [] } = (await tx.get(name))?.value ?? {};
      tx.set(name, { balance: balance + (index ? 1 : -1), log: [...log, id] });
    }
  };

  #changeShift = async (tx) => {
    const [mine, other] = this.#random.shuffle(doctorsOf(this.#round));
    const isOtherOff = (await tx.get(other))?.value === 'off';
    tx.set(isOtherOff ? other : mine, isOtherOff ? 'on' : 'off');
  };

  #readTotal = async (tx) => {
    const records = await Promise.all(accountsOf(this.#round).map((name) => tx.get(name)));
    return totalOf(records.map((record) => record?.value));
  };

  /** Handles that take long to catch up are stale, and may show part of a commit. */
  #audit() {
    const valuesOf = (handles) =>
      handles.every(({ status }) => status === 'live') ? handles.map(({ value }) => value) : [];
    this.#noteTotal('handles', totalOf(valuesOf(this.#accounts)));
    if (valuesOf(this.#doctors).join() === 'off,off') this.#history.skews.push(this.#user.name);
  }

  #noteTotal(source, total) {
    this.#history.totalsSeen++;
    if (total !== 0) this.#history.wrongTotals.push({ holder: `${this.#user.name}'s ${source}`, total });
  }
}
