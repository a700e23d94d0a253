import { Dice } from '../dice.js';
import { see } from '../patience.js';
import { rotated } from '../rig/rig.js';
import { Journal } from './journal.js';
import { FEEDS, Resident } from './resident.js';
import { User } from './user.js';
import { Worker } from './worker.js';

/** The time between one worker's moves. */
const STEP_MS = 100;

/**
 * The clients of a rig. Each host has a resident, and in each round a new roamer, who starts there and knows every URL. A
 * round has names and a journal of its own, and nothing of it is kept afterwards.
 */
export class Load {
  journal = new Journal();
  residents;
  roamers = [];
  #hosts;
  #seed;
  #workers = [];
  #timer;

  constructor(hosts, seed) {
    this.#hosts = hosts;
    this.#seed = seed;
    this.residents = hosts.map((host) => new Resident(host, hosts, () => this.journal));
  }

  residentOf(host) {
    return this.residents.find(({ name }) => name === host.name);
  }

  /** Those of its resident, and of the roamer who started there. */
  workersAt(host) {
    const names = [host.name, this.roamers[this.#hosts.indexOf(host)].name];
    return this.#workers.filter(({ name }) => names.includes(name));
  }

  async beginRound(round) {
    this.roamers = this.#hosts.map((_, at) => new User(`roamer-${at}`, rotated(this.#hosts, at), () => this.journal));
    this.#workers = [...this.residents, ...this.roamers].map(
      (user) => new Worker(user, round, this.journal, new Dice(this.#seed, `${round}/${user.name}`)),
    );
    await see('every handle is live', () => this.#workers.every(({ isLive }) => isLive));
    this.#timer = setInterval(() => this.#workers.forEach((worker) => worker.step()), STEP_MS);
  }

  /** Resolves once each of `workers` has had each kind of operation, begun from now on, confirmed. */
  async progress(workers = this.#workers) {
    const since = performance.now();
    const { writes, events, calls } = this.journal;
    const kinds = { writes: () => writes, calls: () => calls };
    kinds['plain events'] = () => events.filter(({ hasHistory }) => !hasHistory);
    kinds['events with history'] = () => events.filter(({ hasHistory }) => hasHistory);
    for (const [kind, operations] of Object.entries(kinds)) {
      for (const { name } of workers) {
        const isProgress = ({ author, sentAt, outcome }) =>
          author === name && sentAt > since && outcome === 'confirmed';
        await see(`${name} has ${kind} confirmed`, () => operations().some(isProgress));
      }
    }
  }

  pause() {
    clearInterval(this.#timer);
  }

  /** What `observers` find, and who provides each feed. */
  async census(observers) {
    const views = await Promise.all(observers.map((host) => this.residentOf(host).look()));
    const terms = this.residents.flatMap((resident) => [...resident.terms]);
    const providersOf = (feed) => terms.filter(({ name }) => name === feed).map(({ host }) => host);
    return { views, feeds: FEEDS.map((name) => ({ name, providers: providersOf(name) })) };
  }

  /** The round's records as they are stored, by name, and every client's copies of them. */
  async records() {
    const names = this.#recordNames();
    const { records } = this.residents[0].client;
    const stored = new Map(await Promise.all(names.map(async (name) => [name, await records.get(name)])));
    return { stored, copies: this.#workers.flatMap((worker) => worker.copies(names)) };
  }

  async endRound() {
    for (const worker of this.#workers) worker.close();
    await Promise.all(this.#recordNames().map((name) => this.residents[0].client.records.delete(name)));
    await Promise.all(this.roamers.map(({ client }) => client.close()));
    this.journal = new Journal();
    this.journal.terms = this.residents.flatMap(({ terms }) => [...terms]);
  }

  async stop() {
    this.pause();
    await Promise.all([...this.residents, ...this.roamers].map(({ client }) => client.close()));
  }

  #recordNames() {
    return [...new Set(this.#workers.flatMap(({ handles }) => [...handles.keys()]))];
  }
}
