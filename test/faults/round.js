import { setTimeout as sleep } from 'node:timers/promises';
import { checkCalls } from './checker/calls.js';
import { checkCensus, checkTerms } from './checker/claims.js';
import { checkEvents } from './checker/events.js';
import { isConfirmed } from './checker/operations.js';
import { checkRecords } from './checker/records.js';
import { PATIENCE_MS, violationsBy } from './patience.js';

/** Within this time of a host's end, nothing of its users is left. */
const GHOST_MS = 10_000;
const SHOWN_VIOLATIONS = 12;

const namesOf = (items) => items.map(({ name }) => name);

/** One fault with load before, during and after it, and then the verdict. The fault gets this as its argument. */
export class Round {
  #ghostMs;

  constructor(rig, load, dice) {
    this.rig = rig;
    this.load = load;
    this.dice = dice;
    this.journal = load.journal;
  }

  /** Resolves with counts of what was done, and throws if a guarantee was broken. */
  async play(number, fault) {
    const { load, journal } = this;
    await load.beginRound(number);
    await this.#expectEveryone();
    await load.progress();
    await this.linger();
    await fault(this);
    await this.#expectEveryone();
    await load.progress();
    load.pause();

    let records;
    await this.#expect(performance.now() + PATIENCE_MS, async () => {
      records = await load.records();
      return [...checkRecords(journal, records), ...checkEvents(journal), ...checkCalls(journal)];
    });
    const errors = [...journal.errors, ...this.rig.hosts.flatMap(({ complaints }) => complaints)];
    refute([...checkTerms(journal, performance.now()), ...errors.map((error) => `error: ${error}`)]);
    await load.endRound();
    return this.#count(records.stored);
  }

  /** Lets the load run for a seeded while, so that what comes next meets it in any state. */
  linger(leastMs = 100, mostMs = 500) {
    return sleep(this.dice.between(leastMs, mostMs));
  }

  /**
   * `victim` has just been cut off. Resolves when the other nodes have let go of its resident and given its feeds to others.
   * The listeners of the hosts that are `deaf` cannot be told so.
   */
  async expectGone(victim, deaf = []) {
    const since = performance.now();
    const others = this.rig.nodes.filter((node) => node !== victim);
    const expected = { present: namesOf(others), absent: [victim.name], deaf: namesOf(deaf) };
    await this.#expect(since + GHOST_MS, async () => checkCensus(await this.load.census(others), expected));
    this.#ghostMs = Math.round(performance.now() - since);
  }

  #expectEveryone() {
    const { hosts } = this.rig;
    const expected = { present: namesOf(hosts), visitors: namesOf(this.load.roamers) };
    return this.#expect(performance.now() + PATIENCE_MS, async () =>
      checkCensus(await this.load.census(hosts), expected),
    );
  }

  async #expect(deadline, findViolations) {
    refute(await violationsBy(deadline, findViolations));
  }

  #count(stored) {
    const { writes, events, calls, inboxes } = this.journal;
    const held = new Set([...stored.values()].flatMap((record) => record?.value.log ?? []));
    const confirmed = writes.filter(isConfirmed);
    return {
      writes: confirmed.length,
      excused: confirmed.filter(({ id }) => !held.has(id)).length,
      events: events.filter(isConfirmed).length,
      deliveries: inboxes.reduce((sum, { ids }) => sum + ids.length, 0),
      gaps: inboxes.reduce((sum, { gaps }) => sum + gaps.length, 0),
      calls: calls.filter(isConfirmed).length,
      failures: [...writes, ...events, ...calls].filter((operation) => !isConfirmed(operation)).length,
      ghostMs: this.#ghostMs,
    };
  }
}

function refute(violations) {
  if (violations.length === 0) return;
  throw new Error([`${violations.length} violation(s):`, ...violations.slice(0, SHOWN_VIOLATIONS)].join('\n  '));
}
