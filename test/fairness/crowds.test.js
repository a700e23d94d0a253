import assert from 'node:assert/strict';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { createConnection } from 'node:net';
import { Duplex } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { createCore, openChannel } from '../core/harness.js';
import { startPair } from '../edge/tiers.js';
import { afterTest } from '../support/cleanup.js';
import { connect, startNode } from '../support/nodes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { frame, message } from '../support/wire.js';
import { startWithTls } from '../transports/nodes.js';

const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));

describe('a core with more to read than a turn takes', () => {
  const CROWD = 1500;

  /** `heard` lists the streams by number, as their messages and ends are reported. The last is not of the crowd. */
  async function openStreams() {
    const { core } = createCore();
    const heard = [];
    const streams = range(CROWD + 1, (number) => {
      const stream = new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
      openChannel(core, stream, undefined, { onMessage: () => heard.push(number), onClosed: () => heard.push(number) });
      return stream;
    });
    const waitForAll = async () => {
      await until(() => heard.length === streams.length);
      return heard.splice(0).indexOf(CROWD);
    };
    for (const stream of streams) stream.push(frame(message('Heartbeat')));
    await waitForAll();
    return { crowd: streams.slice(0, CROWD), bystander: streams[CROWD], waitForAll };
  }

  for (const [what, input] of [
    ['sends another type of message', frame(message('Subscribe', 1, 'a'))],
    ['sends long messages', frame(message('Event', 'a', 'x'.repeat(600)))],
    ['hangs up', null],
  ]) {
    it(`reads a short message before most of a crowd that ${what}`, async () => {
      const { crowd, bystander, waitForAll } = await openStreams();
      for (const stream of crowd) stream.push(input && Buffer.from(input));
      await new Promise(process.nextTick);
      bystander.push(frame(message('Event', 'b', 1)));
      const place = await waitForAll();
      assert.ok(place < CROWD / 2, `The bystander came after ${place} others`);
    });
  }
});

describe('a port with many sockets that have sent nothing', () => {
  async function openSilent(node) {
    const sockets = [];
    while (sockets.length < 100) {
      const socket = createConnection(Number(new URL(node.url).port), '127.0.0.1').on('error', () => {});
      afterTest(() => socket.destroy());
      sockets.push(socket.resume());
      await once(socket, 'connect');
    }
    // Sockets are accepted in order, so this client comes after them all.
    await connect(node);
    return sockets;
  }

  it('serves a new client, and each of them once it speaks', async () => {
    const sockets = await openSilent(await startNode());
    const replies = sockets.map(async (socket) => {
      socket.write('GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n');
      return String(await once(socket, 'data')).slice(0, 12);
    });
    assert.deepEqual(new Set(await Promise.all(replies)), new Set(['HTTP/1.1 200']));
  });

  it('closes them all when the node closes', async () => {
    const node = await startNode();
    const sockets = await openSilent(node);
    await node.close({ drainMs: 0 });
    await until(() => sockets.every(({ destroyed }) => destroyed));
  });

  describe('and TLS', () => {
    needs('openssl');

    it('serves a new client, and closes them after limits.loginMs @slow', async () => {
      const sockets = await openSilent(await startWithTls({ limits: { loginMs: 2000 } }));
      await until(() => sockets.every(({ destroyed }) => destroyed));
    });
  });
});

describe('a port whose sockets all send many requests at once', () => {
  const [SOCKETS, REQUESTS_EACH] = [24, 30];
  const GET = 'GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n';

  /** Each has had one reply, so the node knows it. `replies` counts those that follow. */
  function openCallers(node) {
    const open = async () => {
      const socket = createConnection(Number(new URL(node.url).port), '127.0.0.1').on('error', () => {});
      afterTest(() => socket.destroy());
      socket.write(GET);
      await once(socket, 'data');
      let text = '';
      socket.on('data', (bytes) => (text += bytes));
      return { socket, replies: () => text.split('HTTP/1.1 200').length - 1 };
    };
    return Promise.all(range(SOCKETS, open));
  }

  /** Returns how many requests Node has parsed in each turn of the loop that had any. */
  function countParsedByTurn() {
    const counts = [];
    let isTurnOver = true;
    const count = () => {
      if (isTurnOver) {
        counts.push(0);
        isTurnOver = false;
        setImmediate(() => (isTurnOver = true));
      }
      counts[counts.length - 1]++;
    };
    subscribe('http.server.request.start', count);
    afterTest(() => unsubscribe('http.server.request.start', count));
    return counts;
  }

  it('parses a few hundred in each turn, and answers them all', async () => {
    const callers = await openCallers(await startNode());
    const counts = countParsedByTurn();
    for (const { socket } of callers) socket.write(GET.repeat(REQUESTS_EACH));
    await until(() => callers.every(({ replies }) => replies() === REQUESTS_EACH));
    assert.ok(Math.max(...counts) <= 300, `The turns had ${counts}`);
  });

  it('does the same with requests that Node refuses by itself', async () => {
    const callers = await openCallers(await startNode());
    const counts = countParsedByTurn();
    for (const { socket } of callers) socket.write('GET / HTTP/1.1\r\n\r\n'.repeat(REQUESTS_EACH));
    await until(() => callers.every(({ socket }) => socket.destroyed));
    assert.ok(Math.max(...counts) <= 300, `The turns had ${counts}`);
  });

  it('answers a caller while another uses up the share of every turn', async () => {
    const [busy, quiet] = await openCallers(await startNode());
    // Node answers these at once, so that the socket is ready for more in the next turn.
    const burst = 'GET / HTTP/1.1\r\nHost: localhost\r\nExpect: nothing\r\n\r\n'.repeat(260);
    for (let turn = 0; turn < 100 && quiet.replies() === 0; turn++) {
      busy.socket.write(burst);
      if (turn === 2) quiet.socket.write(GET);
      await nextTurn();
    }
    assert.equal(quiet.replies(), 1);
  });

  it('closes the sockets that still wait when the node closes', async () => {
    const node = await startNode();
    const callers = await openCallers(node);
    for (const { socket } of callers) socket.write(GET.repeat(REQUESTS_EACH));
    await once(callers[0].socket, 'data');
    await node.close({ drainMs: 0 });
    await until(() => callers.every(({ socket }) => socket.destroyed));
  });
});

describe('an edge that goes with very many registrations', () => {
  it('has them all released on its origin @slow', async () => {
    const { edge, near, far } = await startPair();
    await Promise.all(range(5000, (index) => near.rpc.provide(`job/${index}`, () => 1).ready));
    edge.link.refuse();
    const codeOf = (name) => far.rpc.call(name).catch(({ code }) => code);
    await until(async () => (await codeOf('job/0')) === 'NO_PROVIDER' && (await codeOf('job/4999')) === 'NO_PROVIDER');
  });
});
