import * as v from 'valibot';
import { checkSelector, matches } from '../../protocol/names.ts';
import { flag, list, oneOrMore, parsed, section } from './schema.ts';

export interface TopicSettings {
  /** Whether events carry the id of the user who emitted them. Default: false. */
  readonly sender: boolean;
  /** Whether records are stored, or kept in memory only. Default: true. */
  readonly persist: boolean;
  /** Whether a record's changes go out as the operations that make them, or as whole values. Default: true. */
  readonly deltas: boolean;
  /** Whether a slow reader skips to a record's latest value, or is closed like one of events. Default: true. */
  readonly conflate: boolean;
}

export interface TopicOptions extends Partial<TopicSettings> {
  readonly match: string | readonly string[];
}

const DEFAULTS: TopicSettings = { sender: false, persist: true, deltas: true, conflate: true };

/** The settings of each name: those of the first entry that matches it. */
export class Topics {
  readonly #entries: readonly (TopicSettings & { match: string[] })[];

  constructor(entries: readonly (TopicSettings & { match: string[] })[]) {
    this.#entries = entries;
  }

  settingsOf(name: string): TopicSettings {
    return this.#entries.find(({ match }) => match.some((selector) => matches(selector, name))) ?? DEFAULTS;
  }
}

const selector = parsed((input) => {
  checkSelector(input);
  return input;
});

export const topicsSchema = v.pipe(
  list(
    section({
      match: oneOrMore(selector),
      sender: v.optional(flag, DEFAULTS.sender),
      persist: v.optional(flag, DEFAULTS.persist),
      deltas: v.optional(flag, DEFAULTS.deltas),
      conflate: v.optional(flag, DEFAULTS.conflate),
    }),
  ),
  v.transform((entries) => new Topics(entries)),
);
