import assert from 'node:assert/strict';
import { Duplex } from 'node:stream';
import { until } from '../support/wait.js';
import { frame, message } from '../support/wire.js';
import { createCore, event, KIB, MIB, openChannel, openSocket, turns } from './harness.js';

async function openAudience({ core, fanOut }, size) {
  const audience = fanOut.openAudience();
  const members = [];
  while (members.length < size) members.push(await openSocket(core));
  const seats = members.map(({ channel }) => fanOut.join(audience, channel.handle));
  return { audience, members, seats };
}

describe('fan-out in the core', () => {
  it('sends replies and broadcasts of one turn as one WebSocket message, in order', async () => {
    const harness = createCore();
    const { audience, members } = await openAudience(harness, 2);
    harness.fanOut.publish([audience], event('all', 1));
    members[0].channel.send(event('reply', 2));
    harness.fanOut.publish([audience], event('others', 3), members[0].channel.handle);
    harness.fanOut.publish([audience], event('all', 4));

    await until(() => members.every(({ peer }) => peer.events.length === 3));
    const numbers = members.map(({ peer }) => peer.batches.map((batch) => batch.map(([, number]) => number)));
    assert.deepEqual(numbers, [[[1, 2, 4]], [[1, 3, 4]]]);
  });

  it('gives a message once to a connection that several audiences reach, from its joining to its leaving', async () => {
    const { core, fanOut } = createCore();
    const { channel, peer } = await openSocket(core);
    const audiences = [fanOut.openAudience(), fanOut.openAudience()];
    fanOut.publish(audiences, event('before', 0));
    const seats = [...audiences, audiences[0]].map((audience) => fanOut.join(audience, channel.handle));
    for (const seat of seats) {
      fanOut.publish(audiences, event('during', seat));
      fanOut.leave(seat);
    }
    fanOut.publish(audiences, event('after', 0));
    channel.send(event('end', 0));

    await until(() => peer.events.at(-1)?.[0] === 'end');
    assert.deepEqual(peer.events, [...seats.map((seat) => ['during', seat]), ['end', 0]]);
  });

  it('keeps the order of more commands and larger messages than its buffers hold', async () => {
    const { core } = createCore();
    const { channel, peer } = await openSocket(core);
    const sent = Array.from({ length: 30_000 }, (_, index) => [
      String(index),
      index % 9000 === 1 ? 'x'.repeat(1.5 * MIB) : index,
    ]);
    for (const [name, data] of sent) channel.send(event(name, data));
    await until(() => peer.events.length === sent.length);
    assert.deepEqual(peer.events, sent);
  });

  it('keeps the order of a run of broadcasts that is longer than its buffers, with larger messages among them', async () => {
    const harness = createCore();
    const { audience, members } = await openAudience(harness, 2);
    const sent = Array.from({ length: 60_000 }, (_, index) => ['a', index % 40_000 === 1 ? 'x'.repeat(MIB) : index]);
    for (const [name, data] of sent) harness.fanOut.publish([audience], event(name, data));
    await until(() => members.every(({ peer }) => peer.events.length === sent.length));
    for (const { peer } of members) assert.deepEqual(peer.events, sent);
  });

  it('runs no part of a command whose writing was interrupted', async () => {
    const { core } = createCore();
    const { channel, peer } = await openSocket(core);
    channel.send(event('a', 1));
    await until(() => peer.events.length === 1);
    const { bytes, end } = event('a', 2);
    const revoked = Proxy.revocable(bytes, {});
    revoked.revoke();
    assert.throws(() => channel.send({ bytes: revoked.proxy, start: 0, end }), TypeError);
    channel.send(event('a', 3));
    await until(() => peer.events.at(-1)[1] === 3);
    assert.deepEqual(peer.events.flat(), ['a', 1, 'a', 3]);
  });

  it('keeps the loop turning, and so timers running, during a large flush', async () => {
    const harness = createCore();
    const { audience, members } = await openAudience(harness, 40);
    const reached = new Set();
    for (const member of members) member.peer.socket.removeAllListeners('data').on('data', () => reached.add(member));
    harness.fanOut.publish([audience], event('a', 'x'.repeat(3 * MIB)));

    const progress = new Set();
    for (; reached.size < members.length; await turns(1)) progress.add(reached.size);
    assert.ok(progress.size > 2, `JavaScript ran only when ${[...progress].join(' and ')} had been reached`);
  });

  it('does so for hosted connections too, even while other work makes the turns long', async () => {
    const { core, fanOut } = createCore();
    const audience = fanOut.openAudience();
    let reached = 0;
    for (let count = 0; count < 40; count++) {
      const { channel } = openChannel(core, new Duplex({ read() {}, write: () => reached++ }));
      fanOut.join(audience, channel.handle);
    }
    fanOut.publish([audience], event('a', 'x'.repeat(3 * MIB)));

    const progress = new Set();
    for (; reached < 40; await turns(1)) {
      progress.add(reached);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    }
    assert.ok(progress.size > 5, `JavaScript ran only when ${[...progress].join(' and ')} had been reached`);
  });

  it('aborts only the channel whose listener throws', async () => {
    const { core, errors } = createCore();
    const faulty = await openSocket(core, {
      onMessage() {
        throw null;
      },
    });
    const sound = await openSocket(core);
    for (const { peer } of [faulty, sound]) peer.socket.write(frame(message('Heartbeat')));
    await until(() => faulty.isClosed && sound.messages === 1);
    assert.deepEqual([errors, sound.isClosed], [[null], false]);
  });

  describe('of conflatable messages', () => {
    it('spares a connection that is behind, names what it skipped once it drains, and then resumes', async () => {
      const harness = createCore();
      const { audience, members } = await openAudience(harness, 2);
      const [slow, fast] = members;
      slow.peer.socket.pause();
      // More than the kernel's buffers take.
      for (let count = 0; count < 128; count++) slow.channel.send(event('filler', 'x'.repeat(256 * KIB)));
      await turns();
      for (const name of ['a', 'é', 'a']) harness.fanOut.publishConflatable([audience], event(name, 1));
      harness.fanOut.publish([audience], event('plain', 1));
      await until(() => fast.peer.events.length === 4);
      assert.deepEqual(slow.drains, []);

      slow.peer.socket.resume();
      await until(() => slow.drains.length > 0);
      harness.fanOut.publishConflatable([audience], event('later', 1));
      await until(() => slow.peer.events.at(-1)?.[0] === 'later');
      assert.deepEqual(slow.peer.events.slice(128).flat(), ['plain', 1, 'later', 1]);
      assert.deepEqual([slow.drains.length, slow.drains[0].toSorted(), fast.drains], [1, ['a', 'é'], []]);
    });

    it('tells of a drain once per request', async () => {
      const { core } = createCore();
      const heard = await openSocket(core);
      heard.channel.send(event('a', 1));
      heard.channel.notifyWhenDrained();
      await until(() => heard.drains.length > 0);
      heard.channel.send(event('a', 2));
      await until(() => heard.peer.events.length === 2);
      await turns();
      assert.deepEqual(heard.drains, [[]]);
    });
  });
});
