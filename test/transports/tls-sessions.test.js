// What the core does with the records of a TLS session, over real sockets.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import tls from 'node:tls';
import { turns } from '../core/harness.js';
import { scrape } from '../stats/support.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect } from '../support/nodes.js';
import { connectRaw } from '../support/raw-client.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { frame, message, Opcode } from '../support/wire.js';
import { reasonsOf } from './contract.js';
import { startWithTls } from './nodes.js';
import { clientHello, connectTlsPeer, openTlsPeer } from './tls-peer.js';

const KIB = 1024;
const HEALTH = 'GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n';
const UPGRADE = [
  'GET / HTTP/1.1',
  'Host: localhost',
  'Connection: Upgrade',
  'Upgrade: websocket',
  'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==',
  'Sec-WebSocket-Version: 13',
  'Sec-WebSocket-Protocol: millrace.v1',
  '\r\n',
].join('\r\n');

const range = (count, make = (index) => index) => Array.from({ length: count }, (_, index) => make(index));
const event = (data) => frame(message('Event', 'a', data));
const bufferedBytes = async (node) => (await scrape(node)).millrace_buffered_bytes;

function openTcp(node) {
  const socket = connectTcp({ host: '127.0.0.1', port: node.port, noDelay: true }).on('error', () => {});
  afterTest(() => socket.destroy());
  return socket.resume();
}

async function openTls(node, options) {
  const socket = tls.connect({ host: '127.0.0.1', port: node.port, ...options });
  afterTest(() => socket.destroy());
  socket.once('session', (ticket) => (socket.ticket = ticket));
  await once(socket, 'secureConnect');
  return socket.on('error', () => {});
}

/** Collects what a stream reads, in the `text` of the result. */
function textOf(stream) {
  const read = { text: '' };
  stream.on('data', (bytes) => (read.text += bytes.toString('latin1')));
  return read;
}

async function subscribe({ raw }) {
  raw.send('Subscribe', 1, 'a');
  await raw.next('Ok');
}

describe('a TLS session in the core', () => {
  needs('openssl');

  it('sends a batch as one record, and a large one as full records', async () => {
    const node = await startWithTls();
    const [peer, writer] = [await connectTlsPeer(node), node.client()];
    await Promise.all([subscribe(peer), writer.ready]);
    peer.recordSizes.length = 0;
    for (let number = 0; number < 100; number++) writer.events.emit('a', number);
    await until(() => peer.raw.messages.length === 100);
    assert.equal(peer.recordSizes.splice(0).length, 1);

    writer.events.emit('a', 'x'.repeat(100 * KIB));
    await until(() => peer.raw.messages.length === 101);
    assert.deepEqual(
      peer.recordSizes.slice(0, -1),
      range(6, () => 16 * KIB + 17),
    );
  });

  it('takes over what came with the upgrade, whether decrypted, waiting or half a record', async () => {
    const node = await startWithTls();
    const [seen, peer] = [await collect(node.client(), 'a'), await openTlsPeer(node)];
    const first = peer.data(Buffer.concat([Buffer.from(UPGRADE), frame(message('Hello', {}))]));
    const wire = Buffer.concat([first, ...range(5000, (number) => peer.data(event(number)))]);
    peer.tcp.write(wire.subarray(0, -10));
    await until(() => seen.data.length === 4999);
    peer.tcp.write(wire.subarray(-10));
    await until(() => seen.data.length === 5000);
    assert.deepEqual(seen.data, range(5000));
  });

  it('resumes a paused connection with what it had read, up to a close_notify that no more bytes follow', async () => {
    let allow;
    const allowed = new Promise((resolve) => (allow = resolve));
    const rules = [
      { match: 'gate', emit: () => allowed },
      { match: 'a', emit: true, read: true },
    ];
    const node = await startWithTls({ rules });
    const [seen, peer] = [await collect(node.client(), 'a'), await connectTlsPeer(node)];
    // Records this small stop a read early, so the pause finds some that are read and not yet decrypted.
    const gate = peer.data(frame(message('Event', 'gate', 0)));
    const records = range(2000, (number) => peer.data(event([number, 'x'.repeat(40)])));
    peer.tcp.write(Buffer.concat([gate, ...records, peer.closeNotify()]));
    await until(async () => (await scrape(node)).millrace_received_messages_total > 1000);
    await turns(20);
    assert.ok((await bufferedBytes(node)) > 0);
    assert.deepEqual(seen.data, []);

    allow(true);
    await until(() => seen.data.length === 2000 && peer.hasCloseNotify);
    assert.deepEqual(
      seen.data.map(([number]) => number),
      range(2000),
    );
    await until(async () => (await bufferedBytes(node)) === 0);
  });

  describe('with key updates', () => {
    it("follows the client's, and answers one that asks for its own", async () => {
      const node = await startWithTls();
      const peer = await connectTlsPeer(node);
      await subscribe(peer);
      for (const asksForOne of [false, true, true, false]) {
        peer.recordSizes.length = 0;
        peer.tcp.write(peer.keyUpdate({ asksForOne }));
        peer.raw.send('Event', 'a', asksForOne);
        assert.deepEqual(await peer.raw.next('Event'), ['a', asksForOne]);
        assert.equal(peer.recordSizes.length, asksForOne ? 2 : 1);
      }
      assert.equal(await bufferedBytes(node), 0);
    });

    it('does so between HTTP requests', async () => {
      const peer = await openTlsPeer(await startWithTls());
      const read = textOf(peer.stream);
      peer.tcp.write(Buffer.concat([peer.data(HEALTH), peer.keyUpdate({ asksForOne: true }), peer.data(HEALTH)]));
      await until(() => read.text.match(/200 OK/g)?.length === 2);
    });

    it('refuses to renegotiate in TLS 1.2', async () => {
      const socket = await openTls(await startWithTls(), { maxVersion: 'TLSv1.2' });
      socket.resume().renegotiate({}, () => {});
      assert.equal((await once(socket, 'error'))[0].code, 'ERR_SSL_NO_RENEGOTIATION');
    });
  });

  describe('with half a record', () => {
    it('reads one that comes a byte at a time, and counts its buffer only meanwhile', async () => {
      const node = await startWithTls();
      const [seen, peer] = [await collect(node.client(), 'a'), await connectTlsPeer(node)];
      const record = peer.data(event('whole'));
      for (const [at, byte] of record.entries()) {
        assert.deepEqual(seen.data, []);
        peer.tcp.write(Buffer.of(byte));
        await turns(3);
        if ([0, 4, 5].includes(at)) await until(async () => (await bufferedBytes(node)) === 16 * KIB);
      }
      await until(async () => seen.data[0] === 'whole' && (await bufferedBytes(node)) === 0);
    });

    it('closes those who leave more of them than limits.bufferedBytes holds', async () => {
      const node = await startWithTls({ limits: { bufferedBytes: 1024 * KIB } });
      const bystander = await connect(node);
      const peers = await Promise.all(range(70, () => connectTlsPeer(node)));
      for (const peer of peers) peer.tcp.write(peer.data(event(1)).subarray(0, 10));
      await until(() => reasonsOf(node).includes('overBudget'));
      await until(async () => (await bufferedBytes(node)) <= 1024 * KIB);
      await bystander.flush();
      assert.ok(!bystander.statuses.includes('reconnecting'));
    });

    it('finishes one that the socket had no room for, before a key update and before closing', async () => {
      const node = await startWithTls();
      const [peer, writer] = [await connectTlsPeer(node), node.client()];
      await subscribe(peer);
      peer.tcp.pause();
      // Up to the first event that the socket does not take whole, so that nothing waits behind it.
      const padding = 'x'.repeat(60 * KIB);
      let sent = 0;
      do await writer.events.emit('a', [sent++, padding], { confirm: true });
      while ((await bufferedBytes(node)) === 0);
      peer.tcp.write(peer.keyUpdate({ asksForOne: true }));
      await turns();
      const closing = node.close();
      await until(() => reasonsOf(node).includes('shutdown'));
      peer.tcp.resume();

      await Promise.all([closing, until(() => peer.hasCloseNotify)]);
      const events = peer.raw.messages.filter(({ name }) => name === 'Event');
      assert.deepEqual(
        events.map(({ fields }) => fields[1][0]),
        range(sent),
      );
      assert.equal(peer.raw.messages.at(-1).name, 'Bye');
    });

    it('drops a client that hangs up in the middle of one', async () => {
      const node = await startWithTls();
      const peer = await connectTlsPeer(node);
      peer.tcp.end(peer.data(event(1)).subarray(0, 10));
      await peer.closed();
      assert.equal(await bufferedBytes(node), 0);
    });
  });

  it('answers a damaged record with an alert, keeps what came before it, and spares other sessions', async () => {
    const node = await startWithTls();
    const [seen, peer] = [await collect(await connect(node), 'a'), await connectTlsPeer(node)];
    const [sound, damaged] = [peer.data(event('sound')), peer.data(event('damaged'))];
    damaged[8] ^= 1;
    peer.tcp.write(Buffer.concat([sound, damaged]));
    await peer.closed();
    assert.match(peer.error.code, /ALERT_BAD_RECORD_MAC/);
    await (await connect(node)).events.emit('a', 'later', { confirm: true });
    await until(() => seen.data.length === 2);
    assert.deepEqual(seen.data, ['sound', 'later']);
  });

  describe('with close_notify', () => {
    it('sends it after the close frame', async () => {
      const peer = await connectTlsPeer(await startWithTls());
      peer.stream.write(frame(Buffer.from([0x03, 0xe8]), { opcode: Opcode.Close }));
      await until(() => peer.hasCloseNotify);
      assert.equal(peer.raw.frames.at(-1).opcode, Opcode.Close);
    });

    it("handles the messages before the client's, answers it, and hangs up without waiting", async () => {
      const node = await startWithTls();
      const [seen, peer] = [await collect(node.client(), 'a'), await connectTlsPeer(node)];
      peer.tcp.write(Buffer.concat([peer.data(event('last')), peer.closeNotify(), peer.data(event('too late'))]));
      await peer.closed();
      await until(() => peer.hasCloseNotify && seen.data.length > 0);
      assert.deepEqual(seen.data, ['last']);
    });

    it('sends it after the last HTTP reply, and in answer to one between requests', async () => {
      const node = await startWithTls();
      const [closer, leaver] = [await openTlsPeer(node), await openTlsPeer(node)];
      const read = textOf(closer.stream);
      closer.stream.write(HEALTH.replace('Host', 'Connection: close\r\nHost'));
      leaver.tcp.write(leaver.closeNotify());
      await Promise.all([closer.closed(), leaver.closed()]);
      await until(() => closer.hasCloseNotify && leaver.hasCloseNotify);
      assert.match(read.text, /200 OK.*\r\n\r\nok\n$/s);
    });
  });

  for (const maxVersion of ['TLSv1.2', 'TLSv1.3']) {
    it(`resumes from a ticket in ${maxVersion}, also after a WebSocket was cut off`, async () => {
      const node = await startWithTls();
      const url = node.url.replace('wss', 'ws');
      const first = await openTls(node, { maxVersion });
      await connectRaw({ url, socket: first });
      first.destroy();
      const second = await openTls(node, { maxVersion, session: first.ticket });
      assert.deepEqual([first.ticket.length > 0, second.isSessionReused()], [true, true]);
      assert.equal(second.getProtocol(), maxVersion);
      await connectRaw({ url, socket: second });
    });
  }

  describe('whose handshake never ends', () => {
    const timeouts = (node) => node.logs.filter(({ msg }) => /ERR_TLS_HANDSHAKE_TIMEOUT/.test(msg)).length;

    it('is closed after limits.loginMs, whether the client stops or drips', async () => {
      const node = await startWithTls({ limits: { loginMs: 300 } });
      const [hello, stopper, dripper] = [await clientHello(), openTcp(node), openTcp(node)];
      stopper.write(hello);
      let sent = 0;
      const drip = setInterval(() => dripper.write(hello.subarray(sent, ++sent)), 50);
      afterTest(() => clearInterval(drip));
      await until(() => stopper.destroyed && dripper.destroyed);
      assert.ok(stopper.bytesRead > 0);
      assert.equal(timeouts(node), 2);
    });

    it('is closed at once if the client hangs up', async () => {
      const node = await startWithTls({ limits: { loginMs: 60_000 } });
      await once(openTcp(node).end(await clientHello()), 'close');
    });
  });

  describe('beside a flood', () => {
    /** How many round trips a client makes until `isOver`. Each takes a few turns of the loop. */
    async function roundTripsUntil(bystander, isOver) {
      let count = 0;
      for (; !isOver(); count++) await bystander.flush();
      return count;
    }

    const FLOODS = {
      'key updates': (peer) => range(10_000, () => peer.keyUpdate()),
      'empty records between key updates': (peer) =>
        range(40_000, (at) => (at % 30 ? peer.data('') : peer.keyUpdate())),
    };
    for (const [what, flood] of Object.entries(FLOODS)) {
      it(`of ${what} on a WebSocket goes on @slow`, async () => {
        const node = await startWithTls();
        const [bystander, peer] = [await connect(node), await connectTlsPeer(node)];
        const seen = await collect(node.client(), 'a');
        peer.tcp.write(Buffer.concat([...flood(peer), peer.data(event('last'))]));
        const count = await roundTripsUntil(bystander, () => seen.data.length > 0);
        assert.ok(count >= 12, `${count} round trips`);
      });
    }

    it('of key updates before an HTTP request goes on @slow', async () => {
      const node = await startWithTls();
      const [bystander, peer] = [await connect(node), await openTlsPeer(node)];
      const read = textOf(peer.stream);
      peer.tcp.write(Buffer.concat([...FLOODS['key updates'](peer), peer.data(HEALTH)]));
      const count = await roundTripsUntil(bystander, () => read.text.includes('200 OK'));
      assert.ok(count >= 5, `${count} round trips`);
    });

    it('of handshakes goes on @slow', async () => {
      const node = await startWithTls({ limits: { loginMs: 60_000 } });
      const [bystander, hello] = [await connect(node), await clientHello()];
      // Sockets that have spoken are no longer held back, so the handshakes' own slices must do.
      const crowd = range(600, () => openTcp(node));
      for (const socket of crowd) socket.write(hello.subarray(0, 1));
      await connect(node);
      for (const socket of crowd) socket.write(hello.subarray(1));
      await bystander.flush();
      const answered = crowd.filter(({ bytesRead }) => bytesRead > 0).length;
      assert.ok(answered < crowd.length / 2, `The bystander came after ${answered} handshakes`);
      await until(() => crowd.every(({ bytesRead }) => bytesRead > 0), 25_000);
    });
  });

  it("speaks HTTP/1.1 by ALPN, takes any server name, and prefers Node's ciphers", async () => {
    const node = await startWithTls();
    const offer = { ALPNProtocols: ['h2', 'http/1.1'], servername: 'any.example', checkServerIdentity() {} };
    const socket = await openTls(node, { ...offer, ciphers: 'TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384' });
    assert.deepEqual([socket.alpnProtocol, socket.getCipher().name], ['http/1.1', 'TLS_AES_256_GCM_SHA384']);
    await assert.rejects(openTls(node, { ALPNProtocols: ['h2'] }), { code: /NO_APPLICATION_PROTOCOL/ });
    const old = { minVersion: 'TLSv1', maxVersion: 'TLSv1.1', ciphers: 'DEFAULT@SECLEVEL=0' };
    await assert.rejects(openTls(node, old), { code: /ALERT_PROTOCOL_VERSION/ });
  });

  it("follows the defaults that Node's flags set for versions and ciphers", async () => {
    const { DEFAULT_CIPHERS, DEFAULT_MAX_VERSION } = tls;
    const restore = () => Object.assign(tls, { DEFAULT_CIPHERS, DEFAULT_MAX_VERSION });
    Object.assign(tls, { DEFAULT_CIPHERS: 'ECDHE-ECDSA-CHACHA20-POLY1305', DEFAULT_MAX_VERSION: 'TLSv1.2' });
    const socket = await openTls(await startWithTls().finally(restore));
    assert.deepEqual([socket.getProtocol(), socket.getCipher().name], ['TLSv1.2', 'ECDHE-ECDSA-CHACHA20-POLY1305']);
  });
});
