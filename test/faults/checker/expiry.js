import { LOCK_MS } from '../workload/lock-holder.js';
import { checkOutcomes, isConfirmed, mayBeLost } from './operations.js';

/** How far a node's estimate of Redis's clock may be off. It is the round trip of a lease's renewal, under load. */
const CLOCK_MS = 250;

/**
 * Checks that each lock lasted as long as its `ttl` and no longer, and that the `views` of the watches end with the
 * renewed locks and no others.
 */
export function checkExpiry({ locks, loss }, views) {
  return [
    ...locks.flatMap((lock) => [...checkLifetime(lock, loss), ...checkViews(lock, loss, views)]),
    ...views.filter(({ isLive }) => !isLive).map(({ holder }) => `diverged: ${holder}'s watch of locks is not live`),
    ...views.filter(({ isIdle }) => !isIdle).map(({ holder }) => `unsettled: ${holder} still works on a lock`),
  ];
}

function checkLifetime(lock, loss) {
  const { id, reads, renewals } = lock;
  const found = [...reads.filter(({ isFound }) => isFound), ...renewals.filter(isConfirmed)];
  const missed = [
    ...reads.filter(({ isFound }) => isFound === false),
    ...renewals.filter(({ outcome }) => outcome === 'CONFLICT'),
  ];
  const isLate = ({ sentAt }) => sentAt > lock.settledAt + LOCK_MS + CLOCK_MS;
  const isEarly = ({ settledAt }) => settledAt < lock.sentAt + LOCK_MS - CLOCK_MS && !mayBeLost(lock, loss);
  return [
    ...checkOutcomes([lock, ...reads]),
    ...checkOutcomes(renewals, ['CONFLICT']),
    ...found.filter(isLate).map(() => `outlived: ${id} was read or renewed after its time`),
    ...missed.filter(isEarly).map(() => `lost: ${id} was gone before its time`),
  ];
}

function checkViews(lock, loss, views) {
  const {
    id,
    renewals: [renewal],
  } = lock;
  const mustStay = renewal && isConfirmed(renewal) && !mayBeLost(lock, loss) && !mayBeLost(renewal, loss);
  const mayStay = renewal && (isConfirmed(renewal) || renewal.outcome === 'OUTCOME_UNKNOWN');
  return views.flatMap(({ holder, names }) => {
    if (names.includes(id)) return mayStay ? [] : `outlived: ${holder} still sees ${id}`;
    return mustStay ? `lost: ${id} was renewed, and ${holder} does not see it` : [];
  });
}
