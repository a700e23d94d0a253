import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer as createHttpsServer } from 'node:https';
import { Duplex, PassThrough } from 'node:stream';
import { connect, createServer } from 'node:tls';
import { WebSocket } from 'ws';
import { afterTest } from '../support/cleanup.js';
import { createNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { decodeMessages, frame, message } from '../support/wire.js';
import { createCore, event, KIB, MIB, openChannel, Peer, turns } from './harness.js';

// TLS with a shared key needs no certificate.
const psk = Buffer.alloc(32, 1);
const SERVER_TLS = { ciphers: 'PSK+HIGH', pskCallback: () => psk };
const CLIENT_TLS = { ...SERVER_TLS, pskCallback: () => ({ psk, identity: 'test' }), checkServerIdentity() {} };

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  return server.address().port;
}

async function openTls(core) {
  const server = createServer(SERVER_TLS);
  const socket = connect(await listening(server), '127.0.0.1', CLIENT_TLS);
  const [[stream]] = await Promise.all([once(server, 'secureConnection'), once(socket, 'secureConnect')]);
  return Object.assign(openChannel(core, stream), { stream, peer: new Peer(socket) });
}

describe('hosted connections', () => {
  it('carry events both ways over TLS, for a node attached to an https.Server', async () => {
    const https = createHttpsServer(SERVER_TLS);
    await createNode().attach(https);
    const socket = new WebSocket(`wss://127.0.0.1:${await listening(https)}`, 'millrace.v1', CLIENT_TLS);
    const messages = [];
    socket.on('message', (batch) => messages.push(...decodeMessages(batch)));
    await once(socket, 'open');

    const large = 'x'.repeat(900 * KIB);
    socket.send(Buffer.concat([message('Hello', {}), message('Subscribe', 1, 'a'), message('Event', 'a', large)]));
    const { fields } = await until(() => messages.find(({ name }) => name === 'Event'));
    assert.deepEqual(fields, ['a', large]);
    socket.close(1000);
    assert.equal((await once(socket, 'close'))[0], 1000);
  });

  it('keep in the core what the peer does not read, and deliver all of it, before the close, when it does', async () => {
    const heard = await openTls(createCore().core);
    heard.peer.socket.pause();
    for (let count = 0; count < 256; count++, await turns())
      heard.channel.send(event(`${count}`, 'x'.repeat(100 * KIB)));
    assert.ok(heard.stream.writableLength < MIB, `The stream was given ${heard.stream.writableLength} bytes`);

    heard.channel.close(1000, 'done');
    heard.peer.socket.resume();
    await until(() => heard.isClosed && heard.peer.closeReason === 'done');
    assert.deepEqual(
      heard.peer.events.map(([name]) => Number(name)),
      [...Array(256).keys()],
    );
  });

  it('stop a reader that falls too far behind', async () => {
    const heard = await openTls(createCore({ unsentBytes: MIB }).core);
    heard.peer.socket.pause();
    for (let count = 0; !heard.fault && count < 1000; count++, await turns()) {
      heard.channel.send(event('a', 'x'.repeat(100 * KIB)));
    }
    heard.peer.socket.resume();
    assert.equal(await until(() => heard.peer.closeReason), 'slowReader');
  });

  it('count a large frame towards the budget until the stream has written it', async () => {
    const { core } = createCore();
    let onWritten;
    const stream = new Duplex({ read() {}, write: (_bytes, _encoding, done) => (onWritten = done) });
    openChannel(core, stream).channel.send(event('a', 'x'.repeat(MIB)));
    await until(() => onWritten);
    await turns();
    assert.ok(core.stats().bufferedBytes > MIB);
    onWritten();
    await until(() => core.stats().bufferedBytes === 0);
  });

  it('cannot pass the budget by each leaving one large frame unread', async () => {
    const { core } = createCore({ bufferedBytes: 4 * MIB });
    const streams = [];
    for (let count = 0; count < 16; count++) {
      const stream = new Duplex({ read() {}, write() {} });
      const heard = openChannel(core, stream);
      heard.channel.send(event(`${count}`, 'x'.repeat(MIB)));
      await until(() => stream.writableLength > 0 || heard.isClosed);
      streams.push(stream);
    }
    await until(() => streams.filter((stream) => !stream.destroyed && stream.writableLength > MIB).length <= 4);
  });

  it('slow the peer down while paused, and read what it sent before its end once resumed', async () => {
    const heard = await openTls(createCore().core);
    heard.channel.pause();
    await turns();
    const large = frame(message('Event', 'a', 'x'.repeat(100 * KIB)));
    for (let count = 0; count < 256; count++) heard.peer.socket.write(large);
    heard.peer.socket.end();
    await until(() => heard.stream.bytesRead > 0);
    await turns(500);
    assert.equal(heard.messages, 0);
    assert.ok(heard.stream.bytesRead < MIB, `${heard.stream.bytesRead} bytes were taken in`);

    heard.channel.resume();
    await until(() => heard.isClosed);
    assert.equal(heard.messages, 256);
  });

  it('end when the stream fails, or had ended before the core got it', async () => {
    const { core } = createCore();
    const failing = await openTls(core);
    failing.stream.destroy(new Error('cut'));
    const ended = new PassThrough().destroy();
    await once(ended, 'close');
    const late = openChannel(core, ended);
    await until(() => failing.isClosed && late.isClosed);
  });
});
