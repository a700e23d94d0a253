import { MillraceError } from '../../../protocol/errors.ts';
import type { AccessHolder } from '../../access/access.ts';
import { MAX_CONCURRENT_CHECKS, type Connection, type Registration } from '../../connection/connection.ts';
import { isTurnOver, nextSlice } from '../../support/slices.ts';

const MAX_UNSLICED = 1024;

/**
 * Checks a connection's registrations against the new access of `holders`, and revokes those that are denied. Any that
 * is undecided after `graceMs` is revoked as `UNAVAILABLE`, so it delivers nothing until the client has registered
 * again.
 */
export async function recheckRegistrations(
  connection: Connection,
  graceMs: number,
  holders: ReadonlySet<AccessHolder> = new Set([connection]),
): Promise<void> {
  const undecided = new Set(connection.registrations.values().filter(({ actor = connection }) => holders.has(actor)));
  const isRegistered = (registration: Registration) => connection.registrations.get(registration.id) === registration;

  // A long recheck gives way to other clients, but not for so long that it would run out of grace.
  const hurryAt = performance.now() + graceMs / 4;

  // The checkers share one iterator, so each takes the next registration that no other has.
  const queue = undecided.values();
  const checkQueued = async (): Promise<void> => {
    for (const registration of queue) {
      const { actor = connection } = registration;
      try {
        const allowed = isRegistered(registration) ? actor.access.check(registration.action) : undefined;
        if (allowed) await allowed;
        if (registration.secondAction) await actor.access.check(registration.secondAction);
      } catch (error) {
        if (isRegistered(registration)) connection.revoke(registration.id, error);
      }
      undecided.delete(registration);
      if (undecided.size > MAX_UNSLICED && performance.now() < hurryAt && isTurnOver()) await nextSlice();
    }
  };

  let deadline: NodeJS.Timeout | undefined;
  await Promise.race([
    new Promise((resolve) => (deadline = setTimeout(resolve, graceMs).unref())),
    Promise.all(Array.from({ length: Math.min(undecided.size, MAX_CONCURRENT_CHECKS) }, checkQueued)),
  ]);
  clearTimeout(deadline);

  for (const registration of undecided) {
    if (!isRegistered(registration)) continue;
    const topic = registration.action.name;
    connection.revoke(registration.id, new MillraceError('UNAVAILABLE', 'Access is being checked again', { topic }));
  }
  undecided.clear();
}
