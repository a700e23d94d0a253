import type { Client } from '../../src/client/index.ts';
import { EventSampler } from './event-sampler.ts';
import { Model } from './model.ts';
import { Polled } from './polled.ts';

/** How many more of a folder's entries are shown at a time. */
const PAGE = 100;
/** Bounds the names that events add to one folder, and to the whole tree. */
const MAX_EVENT_NAMES_PER_FOLDER = 1000;
const MAX_EVENT_NAMES = 10_000;
/** The pause between two listings of the open folders. */
const PAUSE_MS = 1000;
/** Sorts after every name in its folder. */
const LAST_SEGMENT = '\u{10ffff}';

/** The first of a folder's children that are records, and that have records below them. */
interface Listing {
  readonly records: Set<string>;
  readonly folders: Set<string>;
  /** Whether more may follow. */
  isCut: boolean;
}

export class Topic {
  readonly name: string;
  readonly children = new Map<string, Topic>();
  hasRecord = false;
  hasRecordsBelow = false;
  hasEvents = false;
  hasEventsBelow = false;
  /** How many of the children are shown. A folder is closed at 0. */
  shown = 0;
  /** Whether it may have records past those that were listed. */
  isCut = false;
  /** Why its latest listing failed. */
  problem: Error | undefined;

  constructor(name: string) {
    this.name = name;
  }

  /** Matches all that is below it. */
  get selector(): string {
    return this.nameOf('**');
  }

  get hasMore(): boolean {
    return this.children.size > this.shown || this.isCut;
  }

  get isFolder(): boolean {
    return this.hasRecordsBelow || this.hasEventsBelow;
  }

  nameOf(path: string): string {
    return this.name ? `${this.name}/${path}` : path;
  }

  /** Adds the child if it is new. */
  childOf(segment: string): Topic {
    if (!this.children.has(segment)) this.children.set(segment, new Topic(this.nameOf(segment)));
    return this.children.get(segment)!;
  }

  /** Adds what the listing has, and drops the records that it lacks. */
  takeListing({ records, folders, isCut }: Listing): void {
    this.isCut = isCut;
    for (const segment of [...records, ...folders]) this.childOf(segment);
    for (const [segment, child] of this.children) {
      child.hasRecord = records.has(segment);
      child.hasRecordsBelow = folders.has(segment);
      if (!child.hasRecordsBelow) child.takeListing({ records: new Set(), folders: new Set(), isCut: false });
      if (!child.isFolder) child.shown = 0;
      if (!child.isFolder && !child.hasRecord && !child.hasEvents) this.children.delete(segment);
    }
  }
}

/**
 * The names below a root. The open folders are listed again and again, since a watch would load every record below them
 * with its value. Events leave no trace, so their names are added as they come.
 */
export class TopicTree extends Model {
  readonly root: Topic;
  readonly sampler: EventSampler;
  readonly #client: Client;
  readonly #listing: Polled<true>;
  #pass = 0;
  #eventNames = 0;

  /** `root` is a name, or empty for everything. */
  constructor(client: Client, root: string) {
    super();
    this.#client = client;
    this.root = new Topic(root);
    const changed = () => this.changed();
    this.sampler = new EventSampler(client, this.root.selector, (_data, { name }) => this.#addEventName(name), changed);
    this.root.shown = PAGE;
    this.#listing = new Polled(() => this.#listOpen(this.root, ++this.#pass), PAUSE_MS);
    this.#listing.onChange(changed);
  }

  get isLoading(): boolean {
    return this.#listing.value === undefined;
  }

  toggle(folder: Topic): void {
    if (folder.shown === 0) return this.showMore(folder);
    folder.shown = 0;
    this.changed();
  }

  showMore(folder: Topic): void {
    folder.shown += PAGE;
    this.changed();
    void this.#listing.refresh();
  }

  close(): void {
    this.sampler.close();
    this.#listing.close();
    this.#pass++;
  }

  /** Lists a folder and the open folders below it. It gives way to a later pass. */
  async #listOpen(folder: Topic, pass: number): Promise<true> {
    try {
      const listing = await this.#list(folder, pass);
      if (pass !== this.#pass) return true;
      folder.problem = undefined;
      folder.takeListing(listing);
    } catch (error) {
      folder.problem = error as Error;
    }
    this.changed();
    for (const child of folder.children.values()) if (child.shown > 0) await this.#listOpen(child, pass);
    return true;
  }

  async #list(folder: Topic, pass: number): Promise<Listing> {
    const listing: Listing = { records: new Set(), folders: new Set(), isCut: true };
    const children = new Set<string>();
    let after: string | undefined;
    while (listing.isCut && children.size < folder.shown && pass === this.#pass) {
      const names = await this.#client.records.list(folder.selector, { after, limit: PAGE });
      for (const name of names) {
        const [child, ...deeper] = segmentsBelow(folder, name) as [string, ...string[]];
        children.add(child);
        (deeper.length > 0 ? listing.folders : listing.records).add(child);
        // A child may hold a million records, none of which is wanted until it is opened.
        after = deeper.length > 0 ? folder.nameOf(`${child}/${LAST_SEGMENT}`) : name;
      }
      listing.isCut = names.length === PAGE;
    }
    return listing;
  }

  #addEventName(name: string): void {
    let known: Topic | undefined = this.root;
    let siblings = 0;
    for (const segment of segmentsBelow(this.root, name)) {
      siblings = known?.children.size ?? siblings;
      known = known?.children.get(segment);
    }
    if (
      known?.hasEvents ||
      (!known && (siblings >= MAX_EVENT_NAMES_PER_FOLDER || this.#eventNames++ >= MAX_EVENT_NAMES))
    )
      return;
    let topic = this.root;
    for (const segment of segmentsBelow(topic, name)) {
      topic.hasEventsBelow = true;
      topic = topic.childOf(segment);
    }
    topic.hasEvents = true;
    this.changed();
  }
}

function segmentsBelow(folder: Topic, name: string): string[] {
  return name.slice(folder.nameOf('').length).split('/');
}
