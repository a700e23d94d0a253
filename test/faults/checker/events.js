import {
  checkOutcomes,
  isConfirmed,
  mayBeLost,
  isRefused,
  isTouchedBy,
  outOfOrder,
  duplicatesIn,
} from './operations.js';

export function checkEvents({ events, subscriptions, loss }) {
  const sentTo = (subscription) =>
    events.filter(({ hasEventHistory }) => hasEventHistory === subscription.hasEventHistory);
  // An event that reached any subscriber was accepted, whatever outcome its sender got.
  const accepted = new Set([
    ...events.filter(isConfirmed).map(({ id }) => id),
    ...subscriptions.flatMap(({ ids }) => ids),
  ]);
  return [
    ...checkOutcomes(events),
    ...subscriptions.flatMap((subscription) => checkSubscription(subscription, sentTo(subscription), accepted, loss)),
  ];
}

function checkSubscription({ subscriber, hasEventHistory, ids, gaps }, sent, accepted, loss) {
  const byId = new Map(sent.map((event) => [event.id, event]));
  const got = new Set(ids);
  const arrived = [...got].flatMap((id) => byId.get(id) ?? []);
  // Without event history, order holds only within a connection: the sender's previous node may still be forwarding the
  // events that it accepted.
  const streamOf = ({ sender, connection }) => (hasEventHistory ? sender : `${sender} ${connection}`);
  const reordered = outOfOrder(sent, arrived.filter(isConfirmed), streamOf);
  const violations = [
    ...duplicatesIn(ids).map((id) => `doubled: ${subscriber} got ${id} twice`),
    ...reordered.map(({ id }) => `reordered: ${subscriber} got ${id} after a later event`),
    ...arrived.filter(isRefused).map(({ id, outcome }) => `refused: ${id} got ${outcome}, and reached ${subscriber}`),
    ...ids.filter((id) => !byId.has(id)).map((id) => `invented: ${subscriber} got ${id}, which nobody emitted`),
  ];

  // If Redis loses only its latest events, nothing shows that they existed, so no gap can be reported.
  const mustReportGap = !hasEventHistory || loss?.from === -Infinity;
  for (const event of sent) {
    if (!accepted.has(event.id) || got.has(event.id)) continue;
    if (hasEventHistory && !mayBeLost(event, loss)) {
      violations.push(`lost: ${subscriber} never got ${event.id}, which history should hold`);
    } else if (mustReportGap && !gaps.some((time) => time >= event.sentAt)) {
      violations.push(`silent gap: ${subscriber} never got ${event.id}, and was not told`);
    }
  }
  const mayHaveGap = sent.some(({ name }) => isTouchedBy(loss, 'history', name));
  if (hasEventHistory && !mayHaveGap && gaps.length > 0)
    violations.push(`false gap: history has all that ${subscriber} missed`);
  return violations;
}
