// Only admins may use the names under `$admin/`. Rules do not apply to those names.

import { MillraceError, quote } from '../../protocol/errors.ts';
import { isAdminName } from '../../protocol/names.ts';
import type { Access } from './access.ts';

/** What anybody but an admin may do on a node without rules. */
export const ORDINARY_ACCESS: Access = {
  key: Symbol(),
  check: ({ name }) => refuseAdminName(name),
  isKnownToAllow: ({ name }) => !isAdminName(name),
  checkWrite: refuseAdminName,
};

function refuseAdminName(name: string): void {
  if (isAdminName(name)) throw new MillraceError('DENIED', `Only admins may use ${quote(name)}`, { topic: name });
}
