// Runs in Node and in a browser, so it imports only types.
import type { Client } from 'millrace/client';

/** What a subscriber saw of one round. */
export interface Watched {
  /** From its first price to its last. */
  readonly ms: number;
  readonly deliveries: number;
  readonly doubled: number;
  readonly reordered: number;
}

/**
 * Takes in rounds of `count` prices, each of which is its serial number in digits of a fixed width. It emits `watching`
 * once it is ready. A call of `end-round` reaches it behind all earlier events, and returns what it saw of them.
 */
export async function watchPrices(client: Client, count: number): Promise<void> {
  const newRound = () => ({ began: 0, ms: 0, deliveries: 0, doubled: 0, reordered: 0 });
  let round = newRound();
  let latest = '';
  await client.events.subscribe<string>('fx/*', (price) => {
    if (price <= latest) {
      round[price === latest ? 'doubled' : 'reordered']++;
      return;
    }
    latest = price;
    if (round.deliveries++ === 0) round.began = performance.now();
    if (round.deliveries === count) round.ms = performance.now() - round.began;
  }).ready;
  await client.rpc.provide('end-round', (): Watched => {
    const ended = round;
    round = newRound();
    return ended;
  }).ready;
  client.events.emit('watching');
}
