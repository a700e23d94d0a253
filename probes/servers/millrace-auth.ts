// The options of the workloads with auth.
import type { RuleContext, ServerOptions } from 'millrace';

export const SECRET = 'known to all who read this benchmark';

const isOwn = ({ user, params }: RuleContext) => params.id === user.id;
const trades = ({ user, params }: RuleContext) => (user.markets as string[]).includes(params.market!);

export default {
  auth: { jwt: { secret: SECRET } },
  rules: [
    { match: ['users/:id', 'users/:id/**'], read: isOwn, write: isOwn },
    { match: 'news/**', read: true },
    { match: ':market/**', read: trades, emit: trades },
  ],
} satisfies ServerOptions;
