import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createClient } from 'millrace/client';
import { WebSocketServer } from 'ws';
import { buildProbes } from '../../probes/prepare.js';

const SUBSCRIBERS = 3;
const EVENTS = 10;
const EVENT_BYTES = 21;
const PLAN = { subscribers: SUBSCRIBERS, publishers: 1, topics: 4, prefix: 'fx/', subscribe: 'exact', payloadBytes: 8 };
const HEARTBEAT = Buffer.from([1, 3]);

/** A server that speaks as the floor does. It lets `deliver(socket, events, subscriberIndex)` pass each round on. */
function relay(deliver) {
  return {
    dialect: 'floor',
    async start() {
      const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
      const subscribers = [];
      server.on('connection', (socket, { url }) => {
        socket.on('error', () => {}); // The generator ends by resetting its connections.
        if (url === '/subscribe') return subscribers.push(socket);
        socket.on('message', (batch) => {
          const events = Array.from({ length: EVENTS }, (_, at) =>
            batch.subarray(at * EVENT_BYTES, (at + 1) * EVENT_BYTES),
          );
          subscribers.forEach((subscriber, index) => deliver(subscriber, events, index));
        });
      });
      await once(server, 'listening');
      return { port: server.address().port, pids: [], stop: () => new Promise((resolve) => server.close(resolve)) };
    },
  };
}

/** Delivers faithfully, but for one subscriber, whose events go through `change`. */
function corrupting(victim, change) {
  return relay((socket, events, index) => socket.send(Buffer.concat(index === victim ? change(events) : events)));
}

/** A server that admits Millrace's clients, and passes a batch of two events of one size through `change`. */
function echoing(change) {
  const [welcome, ok] = [Buffer.from([1, 2]), Buffer.from([1, 5])];
  return {
    dialect: 'millrace',
    async start() {
      const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
      let subscriber;
      server.on('connection', (socket) => {
        socket.on('error', () => {});
        socket.once('message', (opening) => {
          const subscribes = opening.includes('quote/');
          if (subscribes) subscriber = socket;
          socket.send(subscribes ? Buffer.concat([welcome, ok]) : welcome);
          socket.on('message', (batch) => {
            const half = batch.length / 2;
            subscriber.send(Buffer.concat(change([batch.subarray(0, half), batch.subarray(half)])));
          });
        });
      });
      await once(server, 'listening');
      return { port: server.address().port, pids: [], stop: () => new Promise((resolve) => server.close(resolve)) };
    },
  };
}

(process.platform === 'linux' ? describe : describe.skip)('the load generator @slow', () => {
  let underLoad;
  let systems;

  before(async function () {
    this.timeout(180_000);
    await buildProbes();
    ({ underLoad } = await import('../../build/probes/bench/load.js'));
    ({ systems } = await import('../../build/probes/servers/index.js'));
  });

  async function assertRound(server, faults, plan = PLAN) {
    const round = await underLoad(server, plan, (load) => load.round(EVENTS));
    const expected = { lost: 0, doubled: 0, reordered: 0, dropped: 0, ...faults };
    const { lost, doubled, reordered, dropped, deliveries } = round;
    assert.deepEqual({ lost, doubled, reordered, dropped }, expected);
    assert.equal(deliveries, SUBSCRIBERS * EVENTS - expected.lost);
  }

  for (const name of ['floor', 'millrace']) {
    it(`gets every event of several publishers through ${name}`, () => {
      const server = systems.find((each) => each.name === name);
      return assertRound(server, {}, { ...PLAN, publishers: 3 });
    });
  }

  for (const dialect of ['millrace-json', 'millrace-sse']) {
    it(`gets every event in the dialect ${dialect}`, () =>
      assertRound({ ...systems.find(({ name }) => name === 'millrace'), dialect }, {}));
  }

  it('finds no fault in events that are cut into single bytes and mixed with heartbeats', () => {
    const server = relay((socket, events, index) => {
      for (const byte of Buffer.concat(events.toSpliced(index * 2, 0, HEARTBEAT))) socket.send(Buffer.of(byte));
    });
    return assertRound(server, {});
  });

  // The first subscriber's events are parsed, and the others' compared with them: each way must catch each fault.
  for (const [which, victim] of Object.entries({ first: 0, last: SUBSCRIBERS - 1 })) {
    it(`counts an event that the ${which} subscriber never gets`, () => {
      const server = corrupting(victim, (events) => events.toSpliced(4, 1));
      return assertRound(server, { lost: 1 });
    });

    it(`counts an event that the ${which} subscriber gets twice`, () => {
      const server = corrupting(victim, (events) => [...events, events[4]]);
      return assertRound(server, { doubled: 1 });
    });

    it(`counts an event that the ${which} subscriber gets out of order`, () => {
      const server = corrupting(victim, (events) => events.toSpliced(4, 2, events[5], events[4]));
      return assertRound(server, { reordered: 1 });
    });

    it(`fails on an event that the ${which} subscriber gets under another name`, () => {
      const renamed = (event) => Buffer.from(event.toString('latin1').replace('fx/', 'fy/'), 'latin1');
      const server = corrupting(victim, (events) => events.with(4, renamed(events[4])));
      return assert.rejects(assertRound(server, {}), /an event arrived changed/);
    });
  }

  it('gets every event over TLS, also in a burst that fills the buffers both ways', async () => {
    const millrace = systems.find(({ name }) => name === 'millrace');
    const plan = { ...PLAN, tls: true, payloadBytes: 500 };
    const { deliveries, lost, dropped } = await underLoad(millrace, plan, (load) => load.round(10_000));
    assert.deepEqual({ deliveries, lost, dropped }, { deliveries: SUBSCRIBERS * 10_000, lost: 0, dropped: 0 });
  });

  it("opens TLS with a key for X25519, whatever the machine's OpenSSL prefers", async () => {
    const server = createServer().listen(0, '127.0.0.1');
    let hello;
    server.on('connection', (socket) => {
      socket
        .on('error', () => {})
        .once('data', (bytes) => {
          hello = bytes;
          socket.destroy();
        });
    });
    await once(server, 'listening');
    const stop = () => new Promise((resolve) => server.close(resolve));
    const system = { dialect: 'floor', start: () => ({ port: server.address().port, pids: [], stop }) };
    await assert.rejects(underLoad(system, { ...PLAN, tls: true }, () => {}));
    // The extension key_share, with one key of 32 bytes for the group 0x1d.
    assert.ok(hello.includes('003300260024001d0020', 'hex'));
  });

  describe('with rooms', () => {
    const plan = { ...PLAN, subscribers: 8, subscribe: 'own' };
    const tallyOf = ({ deliveries, lost, doubled, reordered }) => ({ deliveries, lost, doubled, reordered });

    for (const name of ['floor', 'millrace']) {
      it(`gets each room its own events through ${name}, in rounds that end anywhere`, () => {
        const server = systems.find((each) => each.name === name);
        return underLoad(server, plan, async (load) => {
          for (const events of [3, 10, 1]) {
            const expected = { deliveries: 2 * events, lost: 0, doubled: 0, reordered: 0 };
            assert.deepEqual(tallyOf(await load.round(events)), expected);
          }
        });
      });
    }

    const alone = { ...plan, prefix: 'quote/', subscribers: 1, topics: 1 };
    const faults = {
      lost: ([first]) => [first],
      doubled: ([first, second]) => [first, first, second],
      reordered: ([first, second]) => [second, first],
    };
    for (const [fault, change] of Object.entries(faults)) {
      it(`counts an event that is ${fault}`, async () => {
        const round = await underLoad(echoing(change), alone, (load) => load.round(2));
        const clean = { deliveries: fault === 'lost' ? 1 : 2, lost: 0, doubled: 0, reordered: 0 };
        assert.deepEqual(tallyOf(round), { ...clean, [fault]: 1 });
      });
    }

    it('fails on an event of another room', () => {
      const server = echoing((events) => events);
      const round = underLoad(server, { ...alone, topics: 2 }, (load) => load.round(2));
      return assert.rejects(round, /an event arrived in another room/);
    });
  });

  describe('with records', () => {
    const plan = { subscribers: SUBSCRIBERS, publishers: 1, topics: 2, prefix: 'quote/', recordsEach: 2 };
    const millrace = () => systems.find(({ name }) => name === 'millrace');

    it('gets every version of the quotes', () => assertRound(millrace(), {}, plan));

    it('gets the same quotes as plain events', () => assertRound(millrace(), {}, { ...plan, asEvents: true }));

    it('tells a doubled plain event from the next one by its value', () => {
      const server = echoing((events) => [events[0], events[0], events[1]]);
      const one = { ...plan, subscribers: 1, topics: 1, recordsEach: 1, asEvents: true };
      return underLoad(server, one, async (load) => {
        const { deliveries, doubled, lost } = await load.round(2);
        assert.deepEqual({ deliveries, doubled, lost }, { deliveries: 2, doubled: 1, lost: 0 });
      });
    });

    for (const [shape, items] of Object.entries({ rows: 300, keys: 300 })) {
      it(`patches another field of a document of ${shape} each time`, () => {
        const one = { ...plan, subscribers: 1, topics: 1, recordsEach: 1, shape, items };
        return underLoad(millrace(), one, async (load, { port }) => {
          const { deliveries, lost } = await load.round(1 + items);
          assert.deepEqual({ deliveries, lost }, { deliveries: 1 + items, lost: 0 });
          const client = createClient(`ws://127.0.0.1:${port}`);
          try {
            const { value } = await client.records.get('quote/aaaaaa');
            const numbers = shape === 'rows' ? value.rows.map(({ serial }) => serial) : Object.values(value);
            assert.equal(new Set(numbers).size, items);
          } finally {
            await client.close();
          }
        });
      });
    }
  });

  it('counts a closed connection, and the events that it was owed', () => {
    const server = relay((socket, events, index) =>
      index === 1 ? socket.terminate() : socket.send(Buffer.concat(events)),
    );
    return assertRound(server, { lost: EVENTS, dropped: 1 });
  });
});
