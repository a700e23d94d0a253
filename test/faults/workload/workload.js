import { setImmediate as nextTurn } from 'node:timers/promises';
import { startProxy } from '../../support/proxy.js';
import { SeededRandom } from '../seeded-random.js';
import { waitFor } from '../wait.js';
import { rotated } from '../cluster/cluster.js';
import { Device } from './device.js';
import { FeedReader } from './feed-reader.js';
import { LockHolder } from './lock-holder.js';
import { OperationHistory } from './operation-history.js';
import { PROVIDED_NAMES, PinnedUser } from './pinned-user.js';
import { accountsOf, doctorsOf, Teller } from './teller.js';
import { User } from './user.js';
import { WindowReader } from './window-reader.js';
import { Worker } from './worker.js';

/**
 * The fewest turns of the event loop between two steps. The proxies run in this process, so each hop of a message takes a
 * turn. On a busy machine every turn would otherwise hold a step, and a call between two edges would take seconds.
 */
const STEP_TURNS = 30;

/**
 * The clients that put load on a cluster. Each host has a pinned user for the whole run. In each round it also gets a
 * new roaming user, who connects there first and knows every host's URL, and a device with an offline store. A round has its own record names, event names
 * and operation history, and none of them is kept afterwards.
 */
export class Workload {
  history = new OperationHistory();
  pinnedUsers;
  roamingUsers = [];
  lockHolders = [];
  windowReaders = [];
  devices = [];
  #hosts;
  #seed;
  #stepMs;
  #workers = [];
  #tellers = [];
  #feedReaders = [];
  #round;
  #timer;

  /** `stepMs` is the time between two operations of one worker. */
  constructor(hosts, seed, stepMs) {
    this.#stepMs = stepMs;
    this.#hosts = hosts;
    this.#seed = seed;
    this.pinnedUsers = hosts.map((host) => new PinnedUser(host, hosts, () => this.history));
  }

  /** The round's record that all workers write, and one that all transactions do. */
  get busiestRecords() {
    return [`records/${this.#round}/shared`, accountsOf(this.#round)[0]];
  }

  pinnedUserOf(host) {
    return this.pinnedUsers.find(({ name }) => name === host.name);
  }

  /** The workers of the host's pinned user, and of the roaming user who connected there first. */
  workersAt(host) {
    const names = [host.name, this.roamingUsers[this.#hosts.indexOf(host)].name];
    return this.#workers.filter(({ name }) => names.includes(name));
  }

  async beginRound(round) {
    this.roamingUsers = this.#hosts.map(
      (_, at) => new User(`roaming-${at}`, rotated(this.#hosts, at), () => this.history),
    );
    this.#workers = [...this.pinnedUsers, ...this.roamingUsers].map(
      (user) => new Worker(user, round, this.history, new SeededRandom(this.#seed, `${round}/${user.name}`)),
    );
    this.lockHolders = [...this.pinnedUsers, ...this.roamingUsers].map(
      (user) => new LockHolder(user, round, this.history, new SeededRandom(this.#seed, `${round}/${user.name}/locks`)),
    );
    this.windowReaders = [...this.pinnedUsers, ...this.roamingUsers].map(
      (user) => new WindowReader(user, round, new SeededRandom(this.#seed, `${round}/${user.name}/windows`)),
    );
    await waitFor('every query is live', () => this.windowReaders.every(({ isLive }) => isLive));
    this.#round = round;
    this.#tellers = [...this.pinnedUsers, ...this.roamingUsers].map(
      (user) => new Teller(user, round, this.history, new SeededRandom(this.#seed, `${round}/${user.name}/bank`)),
    );
    this.#feedReaders = [...this.pinnedUsers, ...this.roamingUsers].map(
      (user) => new FeedReader(user, round, this.history, new SeededRandom(this.#seed, `${round}/${user.name}/feeds`)),
    );
    await waitFor('every feed is live', () => this.#feedReaders.every(({ isLive }) => isLive));
    await waitFor('every teller is live', () => this.#tellers.every(({ isLive }) => isLive));
    await waitFor('every watch of locks is live', () => this.lockHolders.every(({ isLive }) => isLive));
    await waitFor('every handle is live', () => this.#workers.every(({ isLive }) => isLive));
    this.devices = await Promise.all(
      this.#hosts.map(async (host, at) => {
        const random = new SeededRandom(this.#seed, `${round}/device-${at}`);
        return new Device(`device-${at}`, await startProxy(host), round, this.history, random);
      }),
    );
    const actors = [
      this.#workers,
      this.lockHolders,
      this.#tellers,
      this.#feedReaders,
      this.windowReaders,
      this.devices,
    ];
    let isStepping = false;
    this.#timer = setInterval(async () => {
      if (isStepping) return;
      isStepping = true;
      for (const actor of actors.flat()) actor.step();
      for (let turn = 0; turn < STEP_TURNS; turn++) await nextTurn();
      isStepping = false;
    }, this.#stepMs);
  }

  /** Resolves once each of `workers` has had a new operation of every kind confirmed. */
  async waitForProgress(workers = this.#workers) {
    const since = performance.now();
    const { writes, events, calls } = this.history;
    const kinds = { writes: () => writes, calls: () => calls };
    kinds['plain events'] = () => events.filter(({ hasEventHistory }) => !hasEventHistory);
    kinds['events with history'] = () => events.filter(({ hasEventHistory }) => hasEventHistory);
    for (const [kind, operations] of Object.entries(kinds)) {
      for (const { name } of workers) {
        const isProgress = ({ sender, sentAt, outcome }) =>
          sender === name && sentAt > since && outcome === 'confirmed';
        await waitFor(`${name} has ${kind} confirmed`, () => operations().some(isProgress));
      }
    }
  }

  pause() {
    clearInterval(this.#timer);
  }

  /** The registrations that the pinned users of the `observers` hosts find, and the hosts that provide each name. */
  async registrations(observers) {
    const views = await Promise.all(observers.map((host) => this.pinnedUserOf(host).observeRegistrations()));
    const providerPeriods = this.pinnedUsers.flatMap((pinnedUser) => [...pinnedUser.providerPeriods]);
    const providersOf = (provided) => providerPeriods.filter(({ name }) => name === provided).map(({ host }) => host);
    return { views, providedNames: PROVIDED_NAMES.map((name) => ({ name, providers: providersOf(name) })) };
  }

  /** The round's records as they are stored, by name, and every client's copies of them. */
  async records() {
    const names = this.#recordNames();
    const { records } = this.pinnedUsers[0].client;
    const stored = new Map(await Promise.all(names.map(async (name) => [name, await records.get(name)])));
    return { stored, copies: this.#workers.flatMap((worker) => worker.copies(names)) };
  }

  /** The round's accounts as they are stored, by name. */
  async accounts() {
    const { records } = this.pinnedUsers[0].client;
    return new Map(await Promise.all(accountsOf(this.#round).map(async (name) => [name, await records.get(name)])));
  }

  /** The records that the round's devices write to as they are stored, by name. */
  async deviceRecords() {
    const { records } = this.pinnedUsers[0].client;
    return new Map(
      await Promise.all(this.devices.map(async ({ recordName: name }) => [name, await records.get(name)])),
    );
  }

  async endRound() {
    const devices = this.devices.splice(0);
    await Promise.all(devices.map((device) => device.close()));
    for (const teller of this.#tellers) teller.close();
    for (const reader of this.#feedReaders) reader.close();
    await Promise.all(this.lockHolders.map((holder) => holder.close()));
    for (const worker of this.#workers) worker.close();
    for (const reader of this.windowReaders) reader.close();
    const names = [...this.#recordNames(), ...accountsOf(this.#round), ...doctorsOf(this.#round)];
    names.push(...devices.map(({ recordName }) => recordName));
    await Promise.all(names.map((name) => this.pinnedUsers[0].client.records.delete(name)));
    await Promise.all(this.roamingUsers.map(({ client }) => client.close()));
    this.history = new OperationHistory();
    this.history.providerPeriods = this.pinnedUsers.flatMap(({ providerPeriods }) => [...providerPeriods]);
  }

  async stop() {
    this.pause();
    await Promise.all(this.devices.map((device) => device.close()));
    await Promise.all([...this.pinnedUsers, ...this.roamingUsers].map(({ client }) => client.close()));
  }

  #recordNames() {
    return [...new Set(this.#workers.flatMap(({ handles }) => [...handles.keys()]))];
  }
}
