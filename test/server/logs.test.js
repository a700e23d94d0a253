import assert from 'node:assert/strict';
import { stripVTControlCharacters } from 'node:util';
import { startNode } from '../support/nodes.js';
import { spawnNode, stopProcesses, TestProcess } from '../support/processes.js';
import { connectRaw, hex, openRaw } from '../support/raw-client.js';

/** A header can carry no ESC, but it can carry the one-byte form of ESC [, and what a formatter might expand. */
const ORIGIN = 'https://other.example/\x9b2J %s {pid} "}';
const QUOTED = String.raw`"https://other.example/\u009b2J %s {pid} \"}"`;

describe("a node's log", () => {
  afterEach(stopProcesses);

  it('is JSON lines on standard error when that is no terminal', async () => {
    const node = await spawnNode();
    await assert.rejects(openRaw(node, { Origin: ORIGIN }), { status: 403 });
    const { stderr } = await node.stop();
    const entries = stderr
      .split('\n')
      .filter((line) => line.startsWith('{'))
      .map((line) => JSON.parse(line));
    assert.equal(entries.filter(({ level, msg }) => level === 40 && msg.includes(QUOTED)).length, 1);
  });

  it("is readable lines on a terminal, where users' text stays text", async () => {
    const script = `
      import { createServer } from 'millrace';
      const server = createServer({ port: 0, data: false, log: { level: 'debug' } });
      await server.listen();
      process.stdin.once('data', () => server.close().then(() => process.exit()));`;
    const inTerminal = ['-c', 'import pty, sys; pty.spawn(sys.argv[1:])'];
    const terminal = new TestProcess('python3', [...inTerminal, process.execPath, '--input-type=module', '-e', script]);
    const [, url] = await terminal.waitFor('stdout', /Listening on (ws:[/\d.:]+)\D/);
    await assert.rejects(openRaw(url, { Origin: ORIGIN }), { status: 403 });
    terminal.child.stdin.write('\n');
    const { stdout } = await terminal.ended;

    assert.ok(!stdout.includes('\x9b'));
    const lines = stripVTControlCharacters(stdout).split('\r\n');
    assert.ok(
      lines.some((line) => /^\[[\d:.]+\] DEBUG: Listening on ws:/.test(line)),
      stdout,
    );
    assert.ok(
      lines.some((line) => line.includes(`WARN: Refused a connection: Pages from ${QUOTED}`)),
      stdout,
    );
  });

  it('says whose connection it closed, and why', async () => {
    const node = await startNode();
    const raw = await connectRaw(node);
    raw.sendBytes(hex('00'));
    await raw.closed();
    const { reason, address, user } = node.logs.at(-1);
    assert.deepEqual([reason, address, user], ['badLength', '127.0.0.1', raw.welcome.user.id]);
  });

  it('leaves out what is below its level', async () => {
    const node = await startNode({ log: { level: 'warn' } });
    await assert.rejects(openRaw(node, { Origin: ORIGIN }), { status: 403 });
    assert.deepEqual(
      node.logs.filter(({ level }) => level < 40),
      [],
    );
    assert.match(node.logs.at(-1).msg, /^Refused/);
  });
});
