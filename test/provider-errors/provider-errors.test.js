import assert from 'node:assert/strict';
import { ProviderError as ServerProviderError } from 'millrace';
import { MillraceError, ProviderError } from 'millrace/client';
import { LOGINS } from '../edge/tiers.js';
import { send } from '../http/support.js';
import { connect, startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { current, needsReleased, released } from '../support/released.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { connectJson } from '../transports/json-client.js';

const DETAILS = { reason: 'SOLD_OUT', data: { backOn: new Date(0), left: [0] } };
const JSON_DATA = { backOn: { $date: '1970-01-01T00:00:00.000Z' }, left: [0] };

/** Has `client` answer calls of "fail" by throwing a `ProviderError` with their data as its options. */
function provideFailure(client) {
  return client.rpc.provide('fail', (options) => {
    throw new ProviderError('No', options);
  }).ready;
}

/** The fields of the call's error, once the provider is known on the caller's node. */
async function failureOf(client, name, data) {
  const error = await until(() => client.rpc.call(name, data).catch((each) => each.code !== 'NO_PROVIDER' && each));
  assert.equal(error.name, 'MillraceError');
  const { name: _name, topic, ...fields } = error;
  assert.equal(topic, name);
  return { ...fields, message: error.message };
}

const FAILURE = { code: 'PROVIDER_ERROR', message: 'No' };

onEachTopology('a ProviderError', (start) => {
  it('gives its reason and data to a caller on either side, also over HTTP', async () => {
    const { near, far } = await start();
    for (const [here, there] of [
      [near, far],
      [far, near],
    ]) {
      const [provider, caller] = [await connect(here, { token: 'ada' }), await connect(there, { token: 'bob' })];
      await provideFailure(provider);
      for (const details of [DETAILS, { reason: '' }, { data: null }, {}, { data: 'x'.repeat(100_000) }]) {
        assert.deepEqual(await failureOf(caller, 'fail', details), { ...FAILURE, ...details });
      }
      for (const data of [JSON_DATA, 'x'.repeat(100_000)]) {
        const { status, body } = await send(there, 'POST', '/rpc/fail', { token: 'bob', json: { reason: 'A', data } });
        assert.deepEqual([status, body], [502, { error: { ...FAILURE, topic: 'fail', reason: 'A', data } }]);
      }
      await provider.close();
      await until(() => caller.rpc.call('fail', {}).catch(({ code }) => code === 'NO_PROVIDER'));
    }
  });
});

describe('a ProviderError', () => {
  let node, client;
  beforeEach(async () => (client = await connect((node = await startNode({ limits: { valueBytes: 2000 } })))));

  it('is one class in both entry points, and may be extended', async () => {
    assert.equal(ServerProviderError, ProviderError);
    class SoldOut extends ProviderError {}
    client.rpc.provide('a', () => Promise.reject(new SoldOut('No', { ...DETAILS, cause: 'private' })));
    assert.deepEqual(await failureOf(client, 'a'), { ...FAILURE, ...DETAILS });
    await assert.rejects(client.rpc.call('a'), MillraceError);
  });

  it('is the only error that reveals more than its message', async () => {
    await provideFailure(client);
    client.rpc.provide('alike', () =>
      Promise.reject(Object.assign(new Error('No'), DETAILS, { name: 'ProviderError' })),
    );
    client.rpc.provide('nested', () => client.rpc.call('fail', DETAILS));
    for (const name of ['alike', 'nested']) assert.deepEqual(await failureOf(client, name), FAILURE);
  });

  it('fails the call, and tells the provider, if its details cannot be sent', async () => {
    const flawed = [{ reason: 404 }, { reason: 'x'.repeat(201) }, { data: new Blob([]) }, { data: new Date(NaN) }];
    flawed.push({ data: 'x'.repeat(3000) }, { data: 'x'.repeat(100_000) });
    client.rpc.provide('a', (index) => Promise.reject(new ProviderError('No', flawed[index])));
    for (const index of flawed.keys()) {
      await assert.rejects(client.rpc.call('a', index), { code: 'PROVIDER_ERROR', message: /answer was refused/ });
    }
    await until(() => client.errors.length === flawed.length);
  });

  it('travels to and from a client of millrace.json', async () => {
    const json = await connectJson(node);
    await provideFailure(client);
    json.send('Call', 1, 'fail', { reason: 'SOLD_OUT', data: JSON_DATA });
    assert.deepEqual(await json.next(), ['Fail', 1, 'PROVIDER_ERROR', 'No', 'fail', 'SOLD_OUT', JSON_DATA]);

    json.send('Provide', 2, 'json');
    await json.next();
    const answer = async (...details) => {
      const failure = failureOf(client, 'json');
      json.send('Throw', (await json.next())[1], 'No', ...details);
      return failure;
    };
    assert.deepEqual(await answer('SOLD_OUT', JSON_DATA), { ...FAILURE, ...DETAILS });
    assert.match((await answer({ no: 'string' })).message, /must be a string/);
  });

  it('is shown by millrace call @slow', async () => {
    await provideFailure(client);
    const { code, stdout, stderr } = await runCli(['call', 'fail', '{"reason":"A","data":[1]}', '--url', node.url]);
    assert.deepEqual([code, stdout, stderr], [1, '', 'millrace: reason "A"\nmillrace: data [1]\nmillrace: No\n']);
  });
});

describe('a ProviderError among peers of the last release @slow', () => {
  needsReleased();

  for (const [edgeBuild, originBuild] of [
    [released, current],
    [current, released],
  ]) {
    it(`keeps its message through a ${edgeBuild.name} edge of a ${originBuild.name} origin`, async () => {
      const origin = await originBuild.startNode(LOGINS);
      const edge = await edgeBuild.startNode({ ...LOGINS, upstream: { url: origin.url, token: 'admin' } });
      for (const [here, there] of [
        [edge, origin],
        [origin, edge],
      ]) {
        const provider = await connect(here, { token: 'ada' });
        await provideFailure(provider);
        assert.deepEqual(await failureOf(await connect(there, { token: 'bob' }), 'fail', DETAILS), FAILURE);
        await provider.close();
      }
    });
  }

  it('keeps its message for a released caller', async () => {
    const node = await startNode();
    await provideFailure(await connect(node));
    assert.deepEqual(await failureOf(await released.connect(node), 'fail', DETAILS), FAILURE);
  });
});
