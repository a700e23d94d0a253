import { setTimeout as sleep } from 'node:timers/promises';
import { CARRIERS, type Stamp } from './carriers.ts';
import { checkRoom, LaneCheck, type Share } from './lanes.ts';
import { isOver, metricsNameOf, settingsNameOf, type Metrics } from './records.ts';
import type { Role, Stage } from './role.ts';
import { parseLoad, type Load, type Settings } from './settings.ts';

/** How long after the run's end a message may still arrive without counting as lost. */
const LINGER_MS = 3000;
const LOOK_MS = 100;

/** One of the run's providers, as this subscriber follows it. */
interface Source {
  readonly id: string;
  readonly load: Load;
  /** One for each connection. */
  readonly checks: LaneCheck[];
  /** Known once it has reported its end. */
  sent?: number | undefined;
}

/** Holds its topics on every connection, times each message, and checks that it gets all that the providers sent. */
export const subscriber: Role = async (stage) => {
  const { order, load, target, meter, clock, signal } = stage;
  const byPlace = await Promise.all(order.providers.map((id) => sourceOf(id, stage)));
  const sources = byPlace.filter((source) => source !== undefined);
  const count = load.subscriptions || load.topics;
  checkRoom(
    sources.map((source) => source.load),
    count * load.connections,
  );

  for (const [index, client] of target.clients.entries()) {
    const share: Share = { first: (index * count) % load.topics, count, of: load.topics };
    for (const source of sources) source.checks.push(new LaneCheck(source.load, share));
    const onStamp = (stamp: unknown): void => {
      if (!Array.isArray(stamp) || stamp[0] !== order.id) return;
      const [, place, number, dueAt] = stamp as unknown as Stamp;
      meter.counts.messages++;
      meter.addLatency(clock() - dueAt);
      byPlace[place]?.checks[index]!.see(number, meter.counts);
    };
    await Promise.all(selectorsOf(load, share).map((name) => CARRIERS[load.kind].hold(client, name, onStamp).ready));
  }

  return async () => {
    await sleep(order.seconds * 1000, undefined, { signal });
    const deadline = clock() + LINGER_MS;
    for (;;) {
      for (const source of sources) source.sent ??= await sentBy(source.id, stage);
      const outstanding = sources.reduce((sum, source) => sum + outstandingOf(source), 0);
      if (outstanding === 0 && sources.every(({ sent }) => sent !== undefined)) return;
      if (clock() > deadline) return void (meter.counts.lost += outstanding);
      await sleep(LOOK_MS, undefined, { signal });
    }
  };
};

function selectorsOf({ prefix, subscriptions }: Load, { first, count, of }: Share): string[] {
  if (subscriptions === 0) return [`${prefix}/*`];
  return Array.from({ length: count }, (_, slot) => `${prefix}/${(first + slot) % of}`);
}

/** Nothing, for a provider whose messages are not meant for this subscriber. */
async function sourceOf(id: string, { control, load: own }: Stage): Promise<Source | undefined> {
  const settings = await control.records.get<Settings>(settingsNameOf(id));
  const load = parseLoad(settings?.value.load);
  const isHeard = load.role === 'provider' && load.kind === own.kind && load.prefix === own.prefix;
  return isHeard ? { id, load, checks: [] } : undefined;
}

async function sentBy(id: string, { control, order }: Stage): Promise<number | undefined> {
  const run = (await control.records.get<Metrics>(metricsNameOf(id)))?.value.run;
  return run?.id === order.id && isOver(run.state) ? run.total.messages : undefined;
}

function outstandingOf({ checks, sent }: Source): number {
  return sent === undefined ? 0 : checks.reduce((sum, check) => sum + check.outstanding(sent), 0);
}
