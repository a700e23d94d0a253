import { ROOM, User } from './user.js';

export const FEEDS = Array.from({ length: 12 }, (_, index) => `feed/${index}`);
const CALL_MS = 1000;

/**
 * A user who knows one host only, bears its name and stays for the whole run. So its claims must go when that host does, and
 * come back with it. It also watches the claims of all the others.
 */
export class Resident extends User {
  /** The terms as a feed's provider that have not ended. */
  terms = new Set();
  #members = new Map();
  #beacons;

  constructor(host, hosts, currentJournal) {
    super(host.name, [host], currentJournal);
    const { events, presence, rpc } = this.client;
    presence.subscribe(ROOM, ({ type, id, meta }) => {
      if (type === 'leave') this.#members.delete(id);
      else this.#members.set(id, meta);
    });
    rpc.provide(`at/${this.name}`, () => true);
    events.listen(`beacon/${this.name}`, () => {});
    this.#beacons = hosts.map(({ name }) => [name, events.subscribe(`beacon/${name}`, () => {})]);

    for (const name of FEEDS) events.subscribe(name, () => {});
    events.listen('feed/*', (name, { signal }) => {
      const term = { name, host: this.name, from: performance.now(), to: Infinity };
      this.terms.add(term);
      currentJournal().terms.push(term);
      signal.addEventListener('abort', () => {
        term.to = performance.now();
        this.terms.delete(term);
      });
    });
  }

  /** Whom it finds in the room, listening, and providing. A provider that neither answers nor is gone is in `unsure`. */
  async look() {
    const outcomes = await Promise.all(this.#beacons.map(async ([name]) => [name, await this.#call(name)]));
    const namesWhere = (pairs, test) => pairs.filter(([, value]) => test(value)).map(([name]) => name);
    return {
      observer: this.name,
      members: [...this.#members.values()],
      listeners: namesWhere(this.#beacons, ({ hasProvider }) => hasProvider),
      providers: namesWhere(outcomes, (outcome) => outcome === true),
      unsure: namesWhere(outcomes, (outcome) => outcome !== true && outcome !== 'NO_PROVIDER'),
    };
  }

  #call(name) {
    return this.client.rpc.call(`at/${name}`, null, { timeout: CALL_MS }).catch(({ code }) => code);
  }
}
