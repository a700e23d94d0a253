// What only the portable core has to get right. The other tests run on it too, with test/transports/through-wasm.js.
import assert from 'node:assert/strict';
import { AsyncLocalStorage } from 'node:async_hooks';
import { Duplex } from 'node:stream';
import { root } from '../../scripts/support/shell.js';
import { Format } from '../../dist/server/core/addon.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, startOnOwnPort } from '../support/nodes.js';
import { stopProcesses, TestProcess } from '../support/processes.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { frame, message } from '../support/wire.js';
import { createCore, event, KIB, MIB, openChannel, openSocket } from './harness.js';

const IMPORTS = `
  import { Duplex } from 'node:stream';
  import { Core } from './dist/server/core/core.js';
  const MIB = 2 ** 20;
  const settings = {
    windowMs: 1, batchBytes: MIB, messageBytes: MIB, depth: 64, conflateBytes: MIB, unsentBytes: 1000 * MIB,
    bufferedBytes: 1000 * MIB, compressBytes: 0,
  };
  /** Has a new core hold that much for a reader that takes nothing. */
  async function hold(mebibytes) {
    const core = new Core(settings, (error) => console.log(error));
    const channel = core.open(new Duplex({ read() {}, write() {} }), ${Format.Bare}, () => ({ onClosed() {} }));
    const bytes = Buffer.alloc(MIB, 1);
    while (core.stats().bufferedBytes < mebibytes * MIB) {
      channel.send({ bytes, start: 0, end: MIB });
      await new Promise(setImmediate);
    }
    return core;
  }`;

function runWith(flag, source) {
  return new TestProcess(process.execPath, [flag, '--input-type=module', '-e', IMPORTS + source], { cwd: root }).ended;
}

describe('the portable core', () => {
  beforeEach(() => {
    const { MILLRACE_CORE = '' } = process.env;
    process.env.MILLRACE_CORE = 'wasm';
    afterTest(() => (process.env.MILLRACE_CORE = MILLRACE_CORE));
  });
  afterEach(stopProcesses);

  it("leaves a handler its message and views, and the turn's later messages, when its memory grows meanwhile", async () => {
    const { core, errors } = createCore();
    const seen = [];
    const { channel, peer } = await openSocket(core, {
      onMessage(reader) {
        const view = reader.encoded();
        // More than the module has had so far, and too large to wait for the end of the turn.
        if (seen.length === 0) channel.send(event('large', 'x'.repeat(12 * MIB)));
        seen.push([Buffer.from(view.subarray(1)).toString(), reader.value()]);
        channel.send(reader);
      },
    });
    peer.socket.write(frame(Buffer.concat([message('Event', 'a', 1), message('Event', 'b', 2)])));
    await until(() => peer.events.length === 3);
    assert.deepEqual([seen.flat(), peer.events.slice(1).flat(), errors], [['a', 1, 'b', 2], ['a', 1, 'b', 2], []]);
    assert.equal(peer.events[0][1], 'x'.repeat(12 * MIB));
  });

  it('sends a message as its handler has changed it', async () => {
    const { channel, peer } = await openSocket(createCore().core, {
      onMessage(reader) {
        reader.bytes[reader.end - 1] = 2;
        channel.send(reader);
      },
    });
    peer.socket.write(frame(message('Event', 'a', 1)));
    assert.deepEqual(await until(() => peer.events[0]), ['a', 2]);
  });

  it('works with addresses beyond 2 GiB', async () => {
    // The inbox is twice this, and takes all lower addresses without using their pages.
    const { core } = createCore({ batchBytes: 1023.5 * MIB, conflateBytes: 0 });
    const { channel, peer, drains } = await openSocket(core, { onMessage: (reader) => channel.send(reader) });
    const text = 'x'.repeat(MIB);
    peer.socket.write(frame(message('Event', 'a', text)));
    assert.deepEqual(await until(() => peer.events[0]), ['a', text]);
    assert.equal(core.stats().messagesIn, 1);

    core.meter(channel.handle, 0, 0, 0);
    core.commands.join(0, 0, channel.handle);
    core.commands.publish([0], event('größe', 1), 0, true);
    assert.deepEqual([core.takeSkipped(channel.handle), drains], [['größe'], []]);
  });

  it('takes limits beyond 32 bits as its largest, and says so', async () => {
    const node = await startOnOwnPort({ limits: { unsentBytes: 2 ** 32 + KIB, bufferedBytes: 2 ** 32 + KIB } });
    const client = await connect(node);
    const seen = await collect(client, 'a');
    for (let count = 0; count < 3; count++) client.events.emit('a', 'x'.repeat(900 * KIB));
    await until(() => seen.data.length === 3);
    assert.deepEqual(client.statuses, ['open']);
    assert.ok(node.logs.some(({ level, msg }) => level === 40 && /at most 1 GiB/.test(msg)));
  });

  it('refuses a frame whose length would fit if it were cut to 32 bits', async () => {
    const heard = await openSocket(createCore().core);
    heard.peer.socket.write(Buffer.from('82ff000000010000000500000000', 'hex'));
    assert.equal(await until(() => heard.fault), 'batchTooLarge');
  });

  it('skips the changes of a reader without markers once its socket is full, and then sends a snapshot', async () => {
    const node = await startOnOwnPort();
    const raw = await connectRaw(node);
    raw.send('Watch', 1, '*');
    await raw.next('Ok');
    raw.socket.pause();
    const { records } = node.client();
    const writes = 200;
    for (let n = 0; n < writes; n++) await records.set('a', String(n % 10).repeat(200 * KIB));
    raw.socket.resume();
    await until(() => raw.messages.some(({ name, fields }) => name === 'Snapshot' && fields[1] === writes));
    assert.ok(raw.messages.length < writes);
  });

  it("runs handlers in the async context that it was made in, not in the context of a message's sender", async () => {
    const storage = new AsyncLocalStorage();
    const { core } = storage.run('node', createCore);
    const stream = new Duplex({ read() {}, write() {} });
    const stores = [];
    openChannel(core, stream, Format.Bare, { onMessage: () => stores.push(storage.getStore()) });
    storage.run('sender', () => stream.emit('data', message('Event', 'a', 1)));
    assert.equal(await until(() => stores[0]), 'node');
  });

  it('survives being called with the stack nearly full', async () => {
    const { core } = createCore();
    const { channel, peer } = await openSocket(core);
    // A function that has not run yet needs room on the stack to be compiled, which would hide the overflow.
    channel.send(event('a', 1));
    core.commands.apply();
    channel.send(event('a', 'x'.repeat(100 * KIB)));
    const applyAtEachDepth = () => {
      try {
        applyAtEachDepth();
      } catch {
        core.commands.apply();
      }
    };
    applyAtEachDepth();
    channel.send(event('a', 3));
    await until(() => peer.events.at(-1)?.[1] === 3);
    assert.deepEqual(peer.events.flat(), ['a', 1, 'a', 'x'.repeat(100 * KIB), 'a', 3]);
  });

  it('gives its memory back once it is destroyed, even if it is still referred to', async () => {
    const { stdout, stderr } = await runWith(
      '--expose-gc',
      `const core = await hold(100);
      const holding = process.memoryUsage.rss();
      await core.destroy();
      while (process.memoryUsage.rss() > holding - 80 * MIB) {
        gc();
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
      console.log(core.constructor.name);`,
    );
    assert.deepEqual({ stdout, stderr }, { stdout: 'Core\n', stderr: '' });
  });

  it('ends the process with advice if its memory runs out, since it could not go on safely', async () => {
    const source = "process.on('uncaughtException', () => {}); await hold(100).catch(() => {}); console.log('alive');";
    const { code, stdout, stderr } = await runWith('--wasm-max-mem-pages=512', source);
    assert.deepEqual({ code, stdout }, { code: 1, stdout: '' });
    assert.match(stderr, /^Millrace's portable core has failed: .* MiB of memory .*lower limits\.bufferedBytes.*\n$/);
  });

  for (const [flag, when, pattern] of [
    ['--wasm-max-mem-pages=16', 'too little memory to start', /^UNAVAILABLE WebAssembly cannot have \d+ MiB/],
    ['--jitless', 'no WebAssembly', /^UNAVAILABLE The portable core cannot be loaded .*npx millrace build/],
  ]) {
    it(`throws an error if there is ${when}`, async () => {
      const { stdout } = await runWith(flag, 'await hold(0).catch(({ code, message }) => console.log(code, message));');
      assert.match(stdout, pattern);
    });
  }
});
