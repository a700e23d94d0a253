/** Nodes do not wait for one provider to stop before they start the next, and a busy machine delays either message. */
const HANDOVER_MS = 1500;

/**
 * Each view of the census has to show the residents `present` and the members `visitors`, and nothing of those `absent`.
 * Each feed has one provider, apart from any on the hosts that are `deaf`.
 */
export function checkCensus({ views, feeds }, { present, absent = [], visitors = [], deaf = [] }) {
  const violations = [];
  for (const { observer, members, listeners, providers, unsure } of views) {
    const roles = [
      { role: 'member', wanted: [...present, ...visitors], found: members },
      { role: 'listener', wanted: present, found: listeners },
      { role: 'provider', wanted: present, found: providers, suspected: unsure },
    ];
    for (const { role, wanted, found, suspected = [] } of roles) {
      // A name that is there twice is a roamer of an earlier round.
      const ghosts = [...found, ...suspected].filter(
        (name, at) => absent.includes(name) || found.includes(name, at + 1),
      );
      const missing = wanted.filter((name) => !found.includes(name));
      violations.push(...ghosts.map((name) => `ghost: ${observer} still has ${name} as a ${role}`));
      violations.push(...missing.map((name) => `missing: ${observer} does not have ${name} as a ${role}`));
    }
  }
  for (const { name, providers } of feeds) {
    const hearing = providers.filter((host) => !deaf.includes(host));
    if (providers.every((host) => absent.includes(host))) violations.push(`missing: ${name} has no provider`);
    else if (hearing.length > 1) violations.push(`two providers: ${hearing.join(' and ')} have ${name}`);
  }
  return violations;
}

/** No two listeners provide one name for longer than a handover takes, unless one of them could not be told to stop. */
export function checkTerms({ terms, deafSpells }, now) {
  const violations = [];
  for (const [index, one] of terms.entries()) {
    for (const other of terms.slice(index + 1).filter(({ name }) => name === one.name)) {
      const overlap = { from: Math.max(one.from, other.from), to: Math.min(one.to, other.to, now) };
      const spells = deafSpells.filter(({ host }) => host === one.host || host === other.host);
      const excusedMs = Math.max(0, ...spells.map((spell) => commonMs(spell, overlap)));
      const ms = Math.round(overlap.to - overlap.from - excusedMs);
      if (ms > HANDOVER_MS)
        violations.push(`two providers: ${one.host} and ${other.host} had ${one.name} for ${ms} ms`);
    }
  }
  return violations;
}

const commonMs = (one, other) => Math.min(one.to, other.to) - Math.max(one.from, other.from);
