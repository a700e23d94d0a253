import assert from 'node:assert/strict';
import { parseConfig } from '../../dist/server/config/config.js';
import { until } from '../support/wait.js';
import { decodeMessages, message } from '../support/wire.js';
import { actorOf } from './contract.js';

const { topics } = parseConfig({});
const ADA = { ...actorOf('ada'), handle: 1 };

/** Resolves once the subscription to `selector` is live, with the function that unsubscribes. */
export async function subscribe(broker, selector) {
  let isLive = false;
  const unsubscribe = broker.subscribe(selector, {
    onLive: () => (isLive = true),
    onStale: () => (isLive = false),
    onGap() {},
  });
  await until(() => isLive);
  return unsubscribe;
}

/** A node's side of one adapter, which notes what is delivered in `heard`. */
function stationOf({ events }) {
  const heard = [];
  events.deliverTo({
    deliverFromBatch(name, batch) {
      this.deliver(name, batch);
    },
    deliver(name, { bytes, start, end }, except) {
      const [{ fields }] = decodeMessages(Buffer.from(bytes.subarray(start, end)));
      heard.push({ name, data: fields.at(-1), except });
    },
  });
  function publish(name, data, echo = true) {
    const bytes = Buffer.concat([Buffer.of(0), message('Event', name, data)]);
    const wait = events.publish(
      { name, settings: topics.settingsOf(name) },
      { bytes, start: 1, end: bytes.length },
      ADA,
      echo,
    );
    // The caller's memory is reused as soon as the call returns.
    bytes.fill(0);
    return wait;
  }
  return {
    events,
    heard,
    publish,
    dataOf: (name) => heard.filter((each) => each.name === name).map(({ data }) => data),
  };
}

export function eventsContract(open) {
  describe('events', () => {
    let here;
    let there;

    beforeEach(async () => {
      const [first, second] = await open();
      here = stationOf(first);
      there = second === first ? here : stationOf(second);
    });

    it('reach every node that subscribes to them once and in order, however many of its selectors match', async () => {
      for (const { events } of new Set([here, there]))
        for (const each of ['fx/a', 'fx/*', '**']) await subscribe(events, each);
      const sent = [...Array(2000).keys(), 'x'.repeat(500_000), 'last'];
      for (const data of sent) for (const name of ['fx/a', 'chat/7']) await here.publish(name, data);
      for (const station of [here, there]) {
        await until(() => station.heard.filter(({ data }) => data === 'last').length === 2);
        assert.deepEqual([station.dataOf('fx/a'), station.dataOf('chat/7')], [sent, sent]);
      }
    });

    it('reach a listener from the moment that it is live, again after it has stopped, and while another stops', async () => {
      for (const round of [1, 2, 3]) {
        const [stopExact, stopAll] = [await subscribe(there.events, 'fx/a'), await subscribe(there.events, 'fx/*')];
        stopExact();
        await here.publish('fx/a', round);
        await until(() => there.dataOf('fx/a').length === round);
        stopAll();
      }
      assert.deepEqual(there.dataOf('fx/a'), [1, 2, 3]);
    });

    it('leave out a publisher that wants no echo, on its own node alone', async () => {
      for (const { events } of new Set([here, there])) await subscribe(events, 'chat/7');
      await here.publish('chat/7', 1, false);
      await here.publish('chat/7', 2);
      await until(() => here.heard.length === 2 && there.heard.length === 2);
      const leftOut = ({ heard }) => heard.map(({ except }) => except?.handle);
      assert.deepEqual(leftOut(here), [ADA.handle, undefined]);
      if (there !== here) assert.deepEqual(leftOut(there), [undefined, undefined]);
    });
  });
}
