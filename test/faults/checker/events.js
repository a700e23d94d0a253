import { checkOutcomes, isConfirmed, isExcused, isRefused, overtaken, repeatsIn } from './operations.js';

export function checkEvents({ events, inboxes, loss }) {
  const sentTo = (inbox) => events.filter(({ hasHistory }) => hasHistory === inbox.hasHistory);
  // An event that reached anybody was accepted, whatever its author heard.
  const due = new Set([...events.filter(isConfirmed).map(({ id }) => id), ...inboxes.flatMap(({ ids }) => ids)]);
  return [...checkOutcomes(events), ...inboxes.flatMap((inbox) => checkInbox(inbox, sentTo(inbox), due, loss))];
}

function checkInbox({ reader, hasHistory, ids, gaps }, sent, due, loss) {
  const byId = new Map(sent.map((event) => [event.id, event]));
  const got = new Set(ids);
  const arrived = [...got].flatMap((id) => byId.get(id) ?? []);
  // Without history, a node that the author has left may still be passing on what it accepted.
  const streamOf = ({ author, connection }) => (hasHistory ? author : `${author} ${connection}`);
  const reordered = overtaken(sent, arrived.filter(isConfirmed), streamOf);
  const violations = [
    ...repeatsIn(ids).map((id) => `doubled: ${reader} got ${id} twice`),
    ...reordered.map(({ id }) => `reordered: ${reader} got ${id} after a later event`),
    ...arrived.filter(isRefused).map(({ id, outcome }) => `refused: ${id} got ${outcome}, and reached ${reader}`),
    ...ids.filter((id) => !byId.has(id)).map((id) => `invented: ${reader} got ${id}, which nobody emitted`),
  ];

  // A store that loses only its latest events does not know that it had them, and so cannot report them.
  const knowsOfLoss = !hasHistory || loss?.from === -Infinity;
  for (const event of sent) {
    if (!due.has(event.id) || got.has(event.id)) continue;
    if (hasHistory && !isExcused(event, loss)) {
      violations.push(`lost: ${reader} never got ${event.id}, which history should hold`);
    } else if (knowsOfLoss && !gaps.some((time) => time >= event.sentAt)) {
      violations.push(`silent gap: ${reader} never got ${event.id}, and was not told`);
    }
  }
  if (hasHistory && !loss && gaps.length > 0) violations.push(`false gap: history has all that ${reader} missed`);
  return violations;
}
