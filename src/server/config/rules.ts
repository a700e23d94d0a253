import * as v from 'valibot';
import type { Filter } from '../../protocol/query.ts';
import type { User } from '../../protocol/session.ts';
import type { Value } from '../../protocol/values.ts';
import { Pattern } from './rule-pattern.ts';
import { list, oneOrMore, parsed, section } from './schema.ts';

export type Kind = 'event' | 'record' | 'presence' | 'rpc';

/** A record's value before and after a write, or `undefined` if it does not exist. Each is decoded on first use. */
export interface Change {
  readonly before: Value | undefined;
  readonly after: Value | undefined;
}

export interface RuleContext {
  readonly user: User;
  /** For a selector there is no one name, and a rule that reads this denies. */
  readonly name: string;
  /** The segments that `match` names with a colon. A rule that reads one which a selector leaves open denies. */
  readonly params: Readonly<Record<string, string>>;
  readonly kind: Kind;
}

export interface WriteContext extends RuleContext, Change {}

export interface DataContext extends RuleContext {
  /** The event's or the call's data, or the member's meta. A rule that reads it runs for every message. */
  readonly data: Value | undefined;
}

/** Only `true` allows. */
export type Permission<Context = RuleContext> = boolean | ((context: Context) => boolean | Promise<boolean>);

/** `true` allows, and a filter allows the records that match it. */
export type QueryPermission = boolean | ((context: RuleContext) => boolean | Filter | Promise<boolean | Filter>);

/** Who may do what with the names that `match` covers. A verb that is left out is denied. */
export interface Rule {
  /** Such as `'users/:id/**'`. */
  readonly match: string | readonly string[];
  readonly read?: Permission;
  /** Without it, `read` decides on queries. */
  readonly query?: QueryPermission;
  readonly write?: Permission<WriteContext>;
  readonly emit?: Permission<DataContext>;
  readonly listen?: Permission;
  readonly provide?: Permission;
  readonly call?: Permission<DataContext>;
  readonly join?: Permission<DataContext>;
}

const givenPermission = v.custom<Permission>(
  (input) => typeof input === 'boolean' || typeof input === 'function',
  ({ received }) => `must be true, false or a function, not ${received}`,
);
const permission = v.optional(givenPermission, false);

export const rulesSchema = list(
  section({
    match: oneOrMore(parsed((input) => new Pattern(input))),
    read: permission,
    query: v.optional(givenPermission),
    write: permission,
    emit: permission,
    listen: permission,
    provide: permission,
    call: permission,
    join: permission,
  }),
);

export type RuleSettings = v.InferOutput<typeof rulesSchema>[number];
