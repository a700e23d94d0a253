import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createClient, MillraceError } from 'millrace/client';
import { WebSocketServer } from 'ws';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, dial, startNode } from '../support/nodes.js';
import { runScript, stopProcesses } from '../support/processes.js';
import { until } from '../support/wait.js';
import { decodeMessages, message } from '../support/wire.js';

describe("a client's failures", () => {
  let node, client;

  beforeEach(async () => {
    node = await startNode();
    client = await connect(node);
  });
  afterEach(stopProcesses);

  it('include what handlers throw or reject with, which stops no other handler', async () => {
    client.events.subscribe('a', () => assert.fail('thrown'));
    client.events.subscribe('a', () => Promise.reject(new Error('rejected')));
    const seen = await collect(client, 'a');
    client.events.emit('a', 1);
    client.events.emit('a', 2);
    await until(() => client.errors.length === 4);
    assert.deepEqual(seen.data, [1, 2]);
    assert.deepEqual(client.errors.map((error) => error.message).toSorted(), [
      'rejected',
      'rejected',
      'thrown',
      'thrown',
    ]);
  });

  it("go to 'error' when nobody awaits them, and only then", async () => {
    await assert.rejects(client.events.emit('awaited/*', 1, { confirm: true }), MillraceError);
    void client.events.emit('confirmed/*', 1, { confirm: true });
    client.events.subscribe('subscribed/', () => {});
    client.events.emit('plain/*', 1);
    await until(() => client.errors.length >= 3);
    assert.deepEqual(client.errors.map(({ topic }) => topic).toSorted(), ['confirmed/*', 'plain/*', 'subscribed/']);
  });

  async function runWithClient(body) {
    const script = `import { createClient } from 'millrace/client'; const client = createClient('${node.url}'); ${body}`;
    return await runScript(script);
  }

  it('are printed when nobody listens, and do not end the process', async () => {
    const { code, stderr } = await runWithClient(
      `client.events.emit('a/*', 1, { confirm: true }); await client.close();`,
    );
    assert.equal(code, 0);
    assert.match(stderr, /The name "a\/\*" has a wildcard/);
  });

  it("are printed, not fed back, when the 'error' listener itself causes them", async () => {
    const { code, stdout, stderr } = await runWithClient(`
      let calls = 0;
      client.on('error', (error) => { calls++; client.events.emit('errors', error.message); });
      await client.close();
      client.events.emit('a', 1);
      console.log(calls);`);
    assert.deepEqual([code, stdout], [0, '1\n']);
    assert.match(stderr, /The client is closed/);
  });
});

describe('createClient', () => {
  for (const [what, args, pattern] of [
    ['no URL', [], /not a URL/],
    ['a URL without a scheme', ['localhost:6020'], /not a URL such as "ws:\/\/localhost:6020"/],
    ['an empty list', [[]], /empty/],
    ['an unknown option', ['ws://127.0.0.1', { tokne: 'x' }], /"tokne" is unknown: use token/],
    ['a token that is a number', ['ws://127.0.0.1', { token: 7 }], /"token"/],
    ['a queue of no size', ['ws://127.0.0.1', { queueBytes: 0 }], /"queueBytes"/],
  ]) {
    it(`refuses ${what}`, () => {
      assert.throws(() => createClient(...args), { code: 'INVALID_OPTION', message: pattern });
    });
  }

  it("takes a node's http URL too", async () => {
    assert.equal((await connect((await startNode()).httpUrl)).status, 'open');
  });
});

describe('a client of a newer node', () => {
  /** Serves each connection a `Welcome`, and then answers its messages with what `answer` returns. */
  async function startScriptedNode(answer) {
    const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
    afterTest(() => server.close());
    const welcome = { user: { id: 'ada' }, heartbeatMs: 25_000, limits: { valueBytes: 1000, depth: 8 }, newKey: 1 };
    server.on('connection', (socket) => {
      socket.on('message', (batch) => {
        for (const { name, fields } of decodeMessages(batch)) {
          socket.send(
            name === 'Hello' ? message('Welcome', welcome, 'new field') : Buffer.concat(answer(name, fields)),
          );
        }
      });
    });
    await once(server, 'listening');
    return `ws://127.0.0.1:${server.address().port}`;
  }

  it('skips message types, keys and trailing fields that it does not know', async () => {
    const url = await startScriptedNode((_name, [id]) => [
      message(0xfe, 'new'),
      message('Ok', id),
      message('Event', 'a', 1, 'new'),
    ]);
    const client = await connect(url);
    const seen = await collect(client, 'a');
    assert.deepEqual([seen.data, client.errors], [[1], []]);
  });

  it('passes on Stale and Gap, and registers again after UNAVAILABLE', async () => {
    const answers = [
      (id) => [message('Ok', id), message('Gap', id), message('Fail', id, 'UNAVAILABLE', 'Not now', null)],
      (id) => [message('Ok', id), message('Stale', id), message('Event', 'a', 1), message('Ok', id)],
    ];
    const client = await connect(
      await startScriptedNode((name, [id]) => (name === 'Subscribe' ? answers.shift()(id) : [])),
    );
    const story = [];
    const handle = client.events.subscribe('a', (data) => story.push(data), { onGap: () => story.push('gap') });
    handle.on('status', (status) => story.push(status));
    await until(() => story.length === 9);
    assert.deepEqual(story, ['live', 'gap', 'stale', 'live', 'gap', 'stale', 1, 'live', 'gap']);
  });

  it('closes for good, and says why, when told that reconnecting cannot help', async () => {
    const bye = { code: 'NEW_CODE', message: 'Go away', reconnect: false };
    const client = dial(await startScriptedNode(() => [message('Bye', bye)]));
    const handle = client.events.subscribe('a', () => {});
    await assert.rejects(handle.ready, { code: 'NEW_CODE' });
    assert.deepEqual([client.statuses, client.errors.map(({ code }) => code)], [['open', 'closed'], ['NEW_CODE']]);
  });
});
