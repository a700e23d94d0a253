import { setTimeout as sleep } from 'node:timers/promises';
import { checkAnswered, checkAvailability, sparedBy } from './checker/availability.js';
import { checkCalls } from './checker/calls.js';
import { checkRegistrations, checkProviderOverlap } from './checker/registrations.js';
import { checkEvents } from './checker/events.js';
import { checkExpiry } from './checker/expiry.js';
import { checkFeeds } from './checker/feeds.js';
import { checkOffline } from './checker/offline.js';
import { isConfirmed } from './checker/operations.js';
import { checkRecords } from './checker/records.js';
import { checkTransactions } from './checker/transactions.js';
import { checkWindows } from './checker/windows.js';
import { WAIT_TIMEOUT_MS, pollViolations, waitFor } from './wait.js';

/** All registrations of a failed host's users must be gone within this time. */
const CLEANUP_LIMIT_MS = 10_000;
const SHOWN_VIOLATIONS = 12;

const namesOf = (items) => items.map(({ name }) => name);

/** One fault, with load before, during and after it, followed by the checks. The fault function gets the round. */
export class Round {
  #cleanupMs;

  constructor(cluster, workload, random) {
    this.cluster = cluster;
    this.workload = workload;
    this.random = random;
    this.history = workload.history;
  }

  /** Resolves with counts of the operations, and throws if a guarantee was broken. */
  async run(number, fault) {
    const { workload, history } = this;
    await workload.beginRound(number);
    await this.#expectEveryone();
    await workload.waitForProgress();
    await this.sleepRandomly();
    await fault(this);
    await this.#expectEveryone();
    await workload.waitForProgress();
    workload.pause();
    const devicesSettled = Promise.all(workload.devices.map((device) => device.settle()));

    let records;
    await this.#expect(performance.now() + WAIT_TIMEOUT_MS, async () => {
      records = await workload.records();
      return [
        ...checkRecords(history, records),
        ...checkFeeds(history, records),
        ...checkEvents(history),
        ...checkCalls(history),
      ];
    });
    await this.#expect(performance.now() + WAIT_TIMEOUT_MS, () =>
      checkExpiry(
        history,
        workload.lockHolders.map(({ view }) => view),
      ),
    );
    await this.#expect(performance.now() + WAIT_TIMEOUT_MS, async () =>
      checkTransactions(history, await workload.accounts()),
    );
    await this.#expect(performance.now() + WAIT_TIMEOUT_MS, () =>
      checkWindows(
        records.stored,
        workload.windowReaders.flatMap(({ views }) => views),
      ),
    );
    await devicesSettled;
    await this.#expect(performance.now() + WAIT_TIMEOUT_MS, async () =>
      checkOffline(history, await workload.deviceRecords(), workload.devices),
    );
    const errors = [...history.errors, ...this.cluster.hosts.flatMap(({ errors }) => errors)];
    assertNoViolations([
      ...checkAvailability(history),
      ...checkProviderOverlap(history, performance.now()),
      ...errors.map((error) => `error: ${error}`),
    ]);
    await workload.endRound();
    return this.#count(records.stored);
  }

  /** Lets the load run for a seeded random time, so that the next step can meet operations in any state. */
  sleepRandomly(minMs = 100, maxMs = 500) {
    return sleep(this.random.between(minMs, maxMs));
  }

  /**
   * Call right after `victim` has been cut off. Resolves when the other nodes have dropped the registrations of its
   * pinned user, and other listeners provide the names that this user provided. Listeners on the `unreachable` hosts
   * cannot be told to stop, so they may still be providing.
   */
  async expectGone(victim, unreachable = []) {
    const since = performance.now();
    const others = this.cluster.nodes.filter((node) => node !== victim);
    const expected = { present: namesOf(others), absent: [victim.name], unreachable: namesOf(unreachable) };
    await this.#expect(since + CLEANUP_LIMIT_MS, async () =>
      checkRegistrations(await this.workload.registrations(others), expected),
    );
    this.#cleanupMs = Math.round(performance.now() - since);
  }

  /**
   * Call while the slots that `outage` covers are down, and keep them down. Resolves when the other slots have stored a
   * new record for each user, and have answered all that they were sent before that.
   */
  async expectAvailable(outage) {
    const { history, workload } = this;
    const later = { ...outage, from: performance.now(), to: Infinity };
    for (const { name } of [...workload.pinnedUsers, ...workload.roamingUsers]) {
      await waitFor(`${name} has a write confirmed by another primary`, () =>
        sparedBy(later, history).locks.some((lock) => lock.sender === name && isConfirmed(lock)),
      );
    }
    const spared = Object.values(sparedBy({ ...outage, to: performance.now() }, history)).flat();
    await this.#expect(performance.now() + WAIT_TIMEOUT_MS, () => checkAnswered(spared));
  }

  #expectEveryone() {
    const { hosts } = this.cluster;
    const expected = { present: namesOf(hosts), roaming: namesOf(this.workload.roamingUsers) };
    return this.#expect(performance.now() + WAIT_TIMEOUT_MS, async () =>
      checkRegistrations(await this.workload.registrations(hosts), expected),
    );
  }

  async #expect(deadline, findViolations) {
    assertNoViolations(await pollViolations(deadline, findViolations));
  }

  #count(stored) {
    const { writes, events, calls, subscriptions } = this.history;
    const held = new Set([...stored.values()].flatMap((record) => record?.value.log ?? []));
    const confirmed = writes.filter(isConfirmed);
    return {
      writes: confirmed.length,
      lostByRedis: confirmed.filter(({ id }) => !held.has(id)).length,
      events: events.filter(isConfirmed).length,
      deliveries: subscriptions.reduce((sum, { ids }) => sum + ids.length, 0),
      gaps: subscriptions.reduce((sum, { gaps }) => sum + gaps.length, 0),
      locks: this.history.locks.filter(isConfirmed).length,
      transactions: this.history.transactions.filter(isConfirmed).length,
      storedWrites: this.history.storedWrites.filter(({ isStored }) => isStored).length,
      inherited: this.history.storedWrites.filter(({ isStored, outcome }) => isStored && !outcome).length,
      totals: this.history.totalsSeen,
      changes: this.history.feeds.reduce((sum, feed) => sum + feed.writes.length, 0),
      takeovers: this.history.consumer.writes.filter(({ reader }, at, all) => at > 0 && reader !== all[at - 1].reader)
        .length,
      calls: calls.filter(isConfirmed).length,
      failures: [...writes, ...events, ...calls].filter((operation) => !isConfirmed(operation)).length,
      spared: this.history.outages.flatMap((outage) => Object.values(sparedBy(outage, this.history)).flat()).length,
      cleanupMs: this.#cleanupMs,
    };
  }
}

function assertNoViolations(violations) {
  if (violations.length === 0) return;
  throw new Error([`${violations.length} violation(s):`, ...violations.slice(0, SHOWN_VIOLATIONS)].join('\n  '));
}
