import * as v from 'valibot';
import { checkSelector, matches } from '../../protocol/names.ts';
import { flag, list, oneOrMore, parsed, section } from './schema.ts';

export interface TopicSettings {
  /** Whether events carry the id of the user who emitted them. Default: false. */
  readonly sender: boolean;
}

export interface TopicOptions extends Partial<TopicSettings> {
  readonly match: string | readonly string[];
}

const DEFAULTS: TopicSettings = { sender: false };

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
  list(section({ match: oneOrMore(selector), sender: v.optional(flag, DEFAULTS.sender) })),
  v.transform((entries) => new Topics(entries)),
);
