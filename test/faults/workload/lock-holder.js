import { setTimeout as sleep } from 'node:timers/promises';

export const LOCK_MS = 600;
const RENEWED_MS = 3_600_000;
/** A lock is taken in one of this many steps. */
const STEPS_PER_LOCK = 5;
const MAX_PENDING = 20;

/**
 * One user's records with a `ttl` in one round. Before or after a lock expires, the user reads it, renews it or
 * leaves it alone. It also watches the locks of all users.
 */
export class LockHolder {
  #user;
  #round;
  #history;
  #random;
  #watch;
  #watched = new Set();
  #steps = 0;
  #pending = 0;

  constructor(user, round, history, random) {
    this.#user = user;
    this.#round = round;
    this.#history = history;
    this.#random = random;
    this.#watch = user.client.records.watch(`locks/${round}/*`, (value, { name }) =>
      value === undefined ? this.#watched.delete(name) : this.#watched.add(name),
    );
  }

  get isLive() {
    return this.#watch.status === 'live';
  }

  /** The locks that its watch shows. The checker does not read them, since a read deletes one that has expired. */
  get view() {
    return { holder: this.#user.name, isLive: this.isLive, isIdle: this.#pending === 0, names: [...this.#watched] };
  }

  step() {
    if (this.#steps++ % STEPS_PER_LOCK > 0 || this.#pending >= MAX_PENDING) return;
    this.#pending++;
    void this.#holdLock(`locks/${this.#round}/${this.#user.name}-${this.#steps}`).then(() => this.#pending--);
  }

  async close() {
    const own = [...this.#watched].filter((name) => name.includes(`/${this.#user.name}-`));
    this.#watch.close();
    await Promise.all(own.map((name) => this.#user.client.records.delete(name)));
  }

  async #holdLock(id) {
    const { records } = this.#user.client;
    const history = this.#history;
    const [kind, waitMs] = [
      this.#random.pick(['read', 'renew', 'leave']),
      this.#random.between(LOCK_MS / 4, 1.75 * LOCK_MS),
    ];
    const lock = { id, name: id, sender: this.#user.name, reads: [], renewals: [] };
    await history.track(history.locks, lock, records.set(id, 1, { ttl: LOCK_MS }));
    if (lock.outcome !== 'confirmed' || kind === 'leave') return;
    await sleep(waitMs);
    const next = { id, name: id };
    if (kind === 'read') await history.track(lock.reads, next, records.get(id), (record) => (next.isFound = !!record));
    else await history.track(lock.renewals, next, records.set(id, 2, { ifVersion: 1, ttl: RENEWED_MS }));
  }
}
