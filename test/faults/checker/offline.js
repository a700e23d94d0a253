import { checkOutcomes, duplicatesIn, isConfirmed, isRefused, mayBeLost, outOfOrder } from './operations.js';

/**
 * Checks the writes of clients with an offline store. One that was called stored applies exactly once and in its sender's
 * order, unless its failure was reported. It has no outcome if its tab was killed and a later tab sent it without a failure.
 * `stored` maps each name to its record, and `devices` are `{ name, pendingWrites }`.
 */
export function checkOffline({ storedWrites: writes, loss }, stored, devices) {
  const log = [...stored.values()].flatMap((record) => record?.value.log ?? []);
  const byId = new Map(writes.map((write) => [write.id, write]));
  const held = new Set(log);
  const applied = [...held].flatMap((id) => byId.get(id) ?? []);
  const isPromised = (write) => isConfirmed(write) || (write.isStored && !write.outcome);
  const isLost = (write) => !held.has(write.id) && !mayBeLost({ settledAt: Infinity, ...write }, loss);
  const reordered = outOfOrder(writes, applied.filter(isPromised), ({ sender, name }) => `${sender} ${name}`);
  return [
    ...devices
      .filter(({ pendingWrites }) => pendingWrites !== 0)
      .map(({ name }) => `unsettled: ${name} has writes left`),
    ...checkOutcomes(writes.filter(({ outcome }) => outcome)),
    ...writes
      .filter((write) => isPromised(write) && isLost(write))
      .map(({ id }) => `lost: ${id} was stored, and neither applied nor reported`),
    ...duplicatesIn(log).map((id) => `doubled: ${id} was applied twice`),
    ...reordered.map(({ id }) => `reordered: ${id} was applied after a later write`),
    ...applied.filter(isRefused).map(({ id, outcome }) => `refused: ${id} got ${outcome}, and was applied`),
    ...log.filter((id) => !byId.has(id)).map((id) => `invented: nobody wrote ${id}`),
  ];
}
