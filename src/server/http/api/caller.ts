import { MillraceError } from '../../../protocol/errors.ts';
import { FULL_ACCESS } from '../../access/access.ts';
import { authRequestOf, tokenOf } from '../../access/auth/credentials.ts';
import { addressOf, isPrivate, objectionTo } from '../admission.ts';
import { runningNode, type Handler } from '../route.ts';

/** Lets only admins reach `handler`. */
export function adminOnly(handler: Handler): Handler {
  return async (request, site, rest) => {
    const objection = objectionTo(request, site.config);
    if (objection) throw new MillraceError('DENIED', objection);
    const { authority } = runningNode(site);
    let isAdmin = isPrivate(site.config);
    if (authority.authenticator) {
      const token = tokenOf(/^Bearer +(.*)$/i.exec(request.headers.authorization ?? '')?.[1]);
      const credentials = { token, request: authRequestOf(request, addressOf(request, site.config)) };
      await authority.admit(credentials, { isOpen: true, access: FULL_ACCESS }, (identity) => {
        isAdmin = identity.isAdmin;
      });
    }
    if (!isAdmin) throw new MillraceError('DENIED', 'Only admins may use this route');
    return handler(request, site, rest);
  };
}
