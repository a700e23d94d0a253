import { checkOutcomes, duplicatesIn, isConfirmed, isRefused, mayBeLost } from './operations.js';

/** Checks that each transfer is in the logs of both its `accounts` or of neither, and that nobody saw part of one. */
export function checkTransactions({ transactions, wrongTotals, skews, loss }, accounts) {
  const logOf = (name) => accounts.get(name)?.value.log ?? [];
  const transfers = transactions.filter(({ names }) => names);
  return [
    // A client that is cut off for a moment loses its hold, so a transaction may run out of attempts.
    ...checkOutcomes(transactions, ['CONFLICT']),
    ...[...accounts.keys()].flatMap((name) => duplicatesIn(logOf(name)).map((id) => `doubled: ${id} in ${name}`)),
    ...transfers.flatMap((transfer) => {
      const { id, names, outcome } = transfer;
      const count = names.filter((name) => logOf(name).includes(id)).length;
      if (count === 1) return `torn: ${id} is in only one of its accounts`;
      const isExcused = mayBeLost({ ...transfer, name: names[0] }, loss);
      if (count === 0) return isConfirmed(transfer) && !isExcused ? `lost: ${id} is in no account` : [];
      return isRefused(transfer) || outcome === 'CONFLICT'
        ? `refused: ${id} failed with ${outcome}, and was applied`
        : [];
    }),
    ...wrongTotals.map(({ holder, total }) => `torn: ${holder} showed a total of ${total}`),
    ...skews.map((holder) => `skewed: ${holder} saw both doctors off call`),
  ];
}
