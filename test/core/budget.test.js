import assert from 'node:assert/strict';
import { Duplex } from 'node:stream';
import { until } from '../support/wait.js';
import { frame, message } from '../support/wire.js';
import { createCore, event, KIB, MIB, openChannel, openSocket, turns } from './harness.js';

describe("the core's node-wide budget", () => {
  it('closes the stalled reader that holds most, with a reason, and nobody else', async () => {
    const { core } = createCore({ bufferedBytes: 8 * MIB });
    const [stalled, reading] = [await openSocket(core), await openSocket(core)];
    stalled.peer.socket.pause();
    let sent = 0;
    for (; !stalled.fault && sent < 1000; sent++, await turns()) {
      stalled.channel.send(event('a', 'x'.repeat(100 * KIB)));
      reading.channel.send(event('a', sent));
    }

    stalled.peer.socket.resume();
    await until(() => stalled.peer.closeReason && reading.peer.events.length === sent);
    assert.deepEqual([stalled.peer.closeReason, reading.fault], ['overBudget', undefined]);
  });

  it('counts messages that are half received, and gets the memory back when their senders go', async () => {
    const { core } = createCore({ bufferedBytes: MIB });
    const whole = frame(message('Event', 'a', 'x'.repeat(700 * KIB)));
    const [first, second] = [await openSocket(core), await openSocket(core)];
    for (const { peer } of [first, second]) peer.socket.write(whole.subarray(0, -1));
    await until(() => first.fault || second.fault);
    const [shed, kept] = first.fault ? [first, second] : [second, first];
    kept.peer.socket.end();
    await until(() => kept.isClosed);

    const later = await openSocket(core);
    later.peer.socket.write(whole);
    await until(() => later.messages === 1);
    assert.deepEqual([shed.fault, kept.fault, later.fault], ['overBudget', undefined, undefined]);
  });

  it('counts the output of hosted streams, and spares the idle however little shedding frees', async () => {
    const { core } = createCore({ bufferedBytes: MIB });
    const idle = await openSocket(core);
    const stalled = Array.from({ length: 40 }, () =>
      openChannel(core, new Duplex({ read() {}, write() {}, highWaterMark: KIB })),
    );
    // The first fills the stream, and the second stays in the core.
    for (let round = 0; round < 2; round++, await turns(20)) {
      for (const { channel } of stalled) channel.send(event('a', 'x'.repeat(round === 0 ? 2 * KIB : 50 * KIB)));
    }

    await until(() => stalled.filter(({ fault }) => fault === 'overBudget').length >= 20);
    idle.channel.send(event('a', 1));
    await until(() => idle.peer.events.length === 1);
    assert.equal(idle.fault, undefined);
  });
});
