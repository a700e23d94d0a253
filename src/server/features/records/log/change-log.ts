// The log of changes, as a store offers it to change feeds.
//
// One counter numbers all logged changes in the order of their commits, and a commit's changes have consecutive numbers.
// Some numbers are never used. The changes of each selector in `topics` are kept apart, in blocks, so that a busy topic
// does not push out a quiet one's. A position is an epoch and a number, as in a log of history.

import { hash } from 'node:crypto';
import type { Retention, Topics, TopicSettings } from '../../../config/topics.ts';
import type { Block } from './block.ts';

/** A selector in `topics` that keeps changes. */
export interface LoggedTopic extends Retention {
  /** A hash of the selector and of `persist`, below 2^40. It is part of the stored format. */
  readonly id: number;
  readonly persist: boolean;
}

/** What a log has of one topic. It may be a topic that is no longer configured. */
export interface TopicState {
  readonly id: number;
  readonly pattern: string;
  /** The number at which its last block ends. */
  readonly last: number;
  /** How many changes it has ever had. */
  readonly total: number;
  /** Its changes up to this number are no longer kept for feeds. */
  readonly floor: number;
}

export interface LogQuery {
  /** The epoch of the reader's position, if it has one. */
  readonly epoch?: number;
  /** For each topic, asks for the blocks that end after a number. */
  readonly after: readonly (readonly [topic: LoggedTopic, number: number])[];
  /** A topic's blocks end with the one that reaches this many bytes. With `'header'`, only one's header is read. */
  readonly bytes: number | 'header';
}

/** What a log held at one moment. */
export interface LogPage {
  readonly epoch: number;
  /** The last number before the epoch began. */
  readonly epochStart: number;
  /** No change of the topics that were asked for has a higher number, and all their later changes will. */
  readonly head: number;
  /** The last number of the query's epoch, or nothing if the log has not had that epoch. */
  readonly epochEnd: number | undefined;
  /** The store's clock, in milliseconds since 1970. */
  readonly time: number;
  /** By id. A topic that has never had a change may be missing. */
  readonly states: ReadonlyMap<number, TopicState>;
  /** A list for each topic of the query. */
  readonly blocks: readonly (readonly Block[])[];
}

/** Is told that a topic's blocks now end at `last`. */
export type GrowthListener = (epoch: number, topicId: number, last: number) => void;

/** The store appends to it in the commit that makes each change. Failures reject with a `MillraceError`. */
export interface ChangeLog {
  /** Sees every commit that was confirmed before the call, and none that this node begins after it. */
  read(query: LogQuery): Promise<LogPage>;
  /**
   * Raises a topic's floor, unless the epoch has changed. It removes the blocks up to there, except for those that hold
   * values on which kept patches build, which a later call removes.
   */
  trim(topic: LoggedTopic, epoch: number, floor: number): Promise<void>;
  /** After an import: makes every position given so far unknown, and drops all changes. */
  reset(): Promise<void>;
  /** There is one listener at a time, until the returned function is called. A shared store may miss some calls. */
  watch(listener: GrowthListener): () => void;
}

const loggedTopics = new WeakMap<TopicSettings, LoggedTopic>();

export function loggedTopicOf(settings: TopicSettings): LoggedTopic | undefined {
  const { changes, persist } = settings;
  let topic = loggedTopics.get(settings);
  if (topic || !changes) return topic;
  const id = hash('sha256', `${persist} ${changes.pattern}`, 'buffer').readUIntBE(0, 5);
  loggedTopics.set(settings, (topic = { ...changes, id, persist }));
  return topic;
}

/** The topics that keep the changes of the names under `selector`, or else of all names. */
export function loggedTopicsOf(topics: Topics, selector?: string): LoggedTopic[] {
  const samples = selector === undefined ? topics.patterns : topics.samplesOf(selector);
  return [...new Set(samples.flatMap((name) => loggedTopicOf(topics.settingsOf(name)) ?? []))];
}
