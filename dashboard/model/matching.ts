// Which providers' messages are meant for which subscribers, going by their settings.

import { streamCountOf } from '../../src/probe/order-check.ts';
import type { LoadSettings } from '../../src/probe/settings.ts';

/** Something to tell the user about the probes with these names, or about the whole run if there are none. */
export interface Remark {
  readonly names: readonly string[];
  readonly text: string;
}

interface Named {
  readonly name: string;
  readonly load: LoadSettings;
}

export function feeds(provider: LoadSettings, subscriber: LoadSettings): boolean {
  const isPair = provider.role === 'provider' && subscriber.role === 'subscriber';
  return isPair && provider.kind === subscriber.kind && provider.prefix === subscriber.prefix;
}

/** How many deliveries a subscribing probe should have had, on all its connections, of a provider's `sent` messages. */
export function expectedOf(subscriber: LoadSettings, provider: LoadSettings, sent: number): number {
  const { connections, subscriptions, topics } = subscriber;
  if (subscriptions === 0) return sent * connections;
  // The connections take their topics one after another, and wrap around.
  const slots = connections * subscriptions;
  const streams = streamCountOf(provider);
  let expected = 0;
  for (let stream = 0; stream < streams; stream++) {
    const topic = stream % provider.topics;
    if (topic < topics) expected += Math.ceil((sent - stream) / streams) * Math.ceil((slots - topic) / topics);
  }
  return expected;
}

/** Why a run with these probes would measure nothing, or less than it seems to. */
export function mismatchesOf(probes: readonly Named[]): Remark[] {
  const providers = probes.filter(({ load }) => load.role === 'provider');
  const subscribers = probes.filter(({ load }) => load.role === 'subscriber');
  if (probes.length === 0) return [];
  if (providers.length === 0) return [{ names: [], text: 'No probe is a provider, so nothing is sent.' }];
  if (subscribers.length === 0) {
    return [{ names: [], text: 'No probe is a subscriber, so neither latency nor loss is measured.' }];
  }
  const offer = [...new Set(providers.map(({ load }) => describe(load)))].join(' and ');
  const isServed = subscribers.every(({ load }) => providers.some((provider) => feeds(provider.load, load)));
  return grouped(probes, ({ load }) => {
    if (load.role === 'provider') {
      const isUnheard = isServed && !subscribers.some((subscriber) => feeds(load, subscriber.load));
      return isUnheard ? `Provides ${describe(load)}, to which no probe subscribes.` : undefined;
    }
    const most = Math.max(...providers.map((provider) => (feeds(provider.load, load) ? provider.load.topics : 0)));
    if (most === 0) return `Subscribes to ${describe(load)}, but the providers send ${offer}, so nothing arrives.`;
    const isUnchecked = load.subscriptions === 0 && most > load.topics;
    return isUnchecked ? `Checks for loss on only ${load.topics} of the providers' ${most} topics.` : undefined;
  });
}

/** One remark for each text, with the names of all the probes that it applies to. */
export function grouped<Probe extends Named>(
  probes: readonly Probe[],
  textOf: (probe: Probe) => string | null | undefined,
): Remark[] {
  const names = new Map<string, string[]>();
  for (const probe of probes) {
    const text = textOf(probe);
    if (text) names.set(text, [...(names.get(text) ?? []), probe.name]);
  }
  return [...names].map(([text, each]) => ({ names: each, text }));
}

function describe({ kind, prefix }: LoadSettings): string {
  return `${kind}s under ${prefix}/`;
}
