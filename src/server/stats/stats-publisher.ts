import { EventMessage } from '../../protocol/events.ts';
import { NODES, statsNameOf, type NodeStats } from '../../protocol/node-stats.ts';
import { encodeValue } from '../../protocol/values.ts';
import type { Backbone } from '../backbone/backbone.ts';
import type { EventTopic, Publisher } from '../backbone/events.ts';
import type { Listener } from '../backbone/listen.ts';
import type { Tab } from '../backbone/presence.ts';
import { compose } from '../connection/compose.ts';
import { NO_HANDLE } from '../core/addon.ts';
import type { NodeParts } from '../node-parts.ts';
import type { Log } from '../support/log.ts';
import type { Figures, Reading } from './figures.ts';
import { LoopDelay } from './loop-delay.ts';

const PERIOD_MS = 1000;

/**
 * The node as a provider of its own statistics. It sits in the room of nodes and listens for its own name, so it is found,
 * started and forgotten as any client would be, and has no timer while nobody subscribes.
 */
export class StatsPublisher implements Tab, Listener {
  readonly room = NODES;
  readonly meta: Uint8Array;
  readonly actor: Publisher;
  readonly #backbone: Backbone;
  readonly #log: Log;
  readonly #figures: Figures;
  readonly #topic: EventTopic;
  readonly #withdraw: () => void;
  #stop: (() => void) | undefined;

  constructor({ backbone, config, log }: NodeParts, figures: Figures) {
    const { id, profile } = figures;
    const name = statsNameOf(id);
    this.meta = Uint8Array.from(encodeValue(profile));
    this.actor = { user: { id }, clientId: `node-${id}`, handle: NO_HANDLE };
    this.#backbone = backbone;
    this.#log = log;
    this.#figures = figures;
    this.#topic = { name, settings: config.topics.settingsOf(name) };
    backbone.presence.join(this);
    this.#withdraw = backbone.listen.event.listen(name, this);
  }

  start(_name: string, answer: (isAccepted: boolean) => void): () => void {
    const loopDelay = new LoopDelay();
    let last = this.#figures.read();
    const accepting = setImmediate(answer, true);
    const timer = setInterval(() => {
      const now = this.#figures.read();
      this.#publish(statsBetween(last, now, this.#figures, loopDelay));
      last = now;
    }, PERIOD_MS).unref();

    return (this.#stop = () => {
      clearImmediate(accepting);
      clearInterval(timer);
      loopDelay.close();
    });
  }

  onLive(): void {}

  onStale(): void {}

  onRefused(error: Error): void {
    this.#log.warn({ err: error }, "The node's statistics cannot be published");
  }

  /** Before the core is destroyed. */
  close(): void {
    this.#stop?.();
    this.#withdraw();
    this.#backbone.presence.leave(this);
  }

  #publish(stats: NodeStats): void {
    const event = compose(EventMessage.Event).string(this.#topic.name).value(stats).end().span();
    // One small event a second has no need to wait its turn.
    void this.#backbone.events.publish(this.#topic, event, this.actor, true);
  }
}

function statsBetween(last: Reading, now: Reading, { id, profile }: Figures, loopDelay: LoopDelay): NodeStats {
  const { connections, slowReaders, bufferedBytes, memoryBytes } = now;
  const rateOf = (total: Exclude<keyof Reading, 'batches'>) =>
    ((now[total] - last[total]) * 1000) / (now.atMs - last.atMs);
  return {
    id,
    role: profile.role,
    connections,
    slowReaders,
    bufferedBytes,
    memoryBytes,
    messagesPerSecond: rateOf('messagesIn'),
    deliveriesPerSecond: rateOf('deliveries'),
    bytesInPerSecond: rateOf('bytesIn'),
    bytesOutPerSecond: rateOf('bytesOut'),
    cpu: rateOf('cpuSeconds'),
    loopDelayMs: loopDelay.take(),
  };
}
