import assert from 'node:assert/strict';
import { parseValue } from '../../dist/server/cli/json.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { isInexact } from '../../dist/server/json/json-numbers.js';
import { ExportReader, HEADER_LINE } from '../../dist/server/transfer/export-format.js';
import { send } from '../http/support.js';
import { startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { fc } from '../support/random.js';
import { connectJson } from '../transports/json-client.js';

const ODD = '9007199254740993';
const HINT = /9007199254740993.*\$bigint/;

function importLine(line) {
  const reader = new ExportReader(parseConfig({}).limits);
  reader.read(HEADER_LINE);
  return reader.read(line);
}

describe('a number in JSON', () => {
  it('is exact if JavaScript prints it so, or if it is a float within range', () => {
    const finite = fc.double({ noNaN: true, noDefaultInfinity: true });
    fc.assert(fc.property(finite, (number) => !isInexact(JSON.stringify(number))));
    const exact = ['9007199254740992', '-1152921504606847000', `1${'0'.repeat(23)}`, '0.10000000000000001', '0e-999'];
    assert.deepEqual(exact.filter(isInexact), []);
    const inexact = [ODD, `-${ODD}`, '1152921504606846976', '9'.repeat(20), '9'.repeat(400), '1e400', '-1e-400'];
    assert.deepEqual(inexact.filter(isInexact), inexact);
  });

  it('is refused over HTTP if it would change, wherever it stands, and nothing is written', async () => {
    const node = await startNode();
    await send(node, 'PUT', '/records/a', { text: `{"text":"is ${ODD}","n":1152921504606847000}` });
    for (const [method, path, text] of [
      ['PUT', '/records/a', `{"id":${ODD}}`],
      ['PUT', '/records/a', ODD],
      ['PUT', '/records/a', `[${'"\\"",'.repeat(20_000)}{"id": -${ODD} }]`],
      ['PATCH', '/records/a', `[{"op":"add","path":"/id","value":${ODD}}]`],
      ['POST', '/events/a', `[${ODD}]`],
      ['POST', '/events', `[{"name":"a","data":${ODD}}]`],
      ['POST', '/rpc/a', ODD],
    ]) {
      const { outcome, body } = await send(node, method, path, { text });
      assert.equal(outcome, '400 INVALID_VALUE', `${method} ${path}`);
      assert.match(body.error.message, HINT);
    }
    for (const text of ['1e400', '{"a":1e-400}']) {
      assert.equal((await send(node, 'PUT', '/records/a', { text })).outcome, '400 INVALID_VALUE');
    }
    assert.deepEqual((await send(node, 'GET', '/records/a')).body, { text: `is ${ODD}`, n: 2 ** 60 });
  });

  it("is refused under its message's id on millrace.json", async () => {
    const json = await connectJson(await startNode());
    json.socket.send(`["Emit",7,0,"a",{"id":${ODD}}]`);
    const [name, id, code, message] = await json.next();
    assert.deepEqual([name, id, code], ['Fail', 7, 'INVALID_VALUE']);
    assert.match(message, HINT);
  });

  it('is refused by import', () => {
    assert.throws(() => importLine(`{"type":"record","name":"a","version":1,"value":{"id":${ODD}}}`), HINT);
    assert.throws(() => importLine(`{"type":"event","name":"a","time":1700000000000,"data":${ODD}}`), HINT);
  });

  it('is a bigint on the command line if that can hold it, and is otherwise refused', () => {
    assert.deepEqual(parseValue(`{"id":${ODD},"text":"${ODD}"}`), { id: BigInt(ODD), text: ODD });
    assert.equal(parseValue(`order ${ODD}`), `order ${ODD}`);
    for (const text of ['123456789012345678901234', '[1e400]']) assert.throws(() => parseValue(text), /would become/);
  });

  it("is refused in a token's claims @slow", async () => {
    const { code, stderr } = await runCli(['token', 'ada', '--secret', 'x'.repeat(32), '--claims', `{"org":${ODD}}`]);
    assert.equal(code, 1);
    assert.match(stderr, /would be rounded/);
  });
});

describe('the time of an imported event', () => {
  it('is refused if it is in seconds or microseconds', () => {
    const eventAt = (time) => importLine(JSON.stringify({ type: 'event', name: 'a', time, data: 1 }));
    assert.throws(() => eventAt(1_700_000_000), /in seconds: it must be milliseconds/);
    assert.throws(() => eventAt(1_700_000_000_000_000), /in microseconds/);
    assert.equal(eventAt(1_700_000_000_000).time, 1_700_000_000_000);
  });
});
