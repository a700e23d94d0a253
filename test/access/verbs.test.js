import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { byName, outcomeOf } from './support.js';

const VERBS = ['read', 'write', 'emit', 'listen', 'provide', 'call', 'join'];
const ignore = () => {};

/** Each returns a promise, or a handle. */
const OPERATIONS = [
  ['events.subscribe', 'read', 'event', ({ events }) => events.subscribe('a/1', ignore)],
  ['events.emit', 'emit', 'event', ({ events }) => events.emit('a/1', 1, { confirm: true })],
  ['events.listen', 'listen', 'event', ({ events }) => events.listen('a/*', ignore)],
  ['records.open', 'read', 'record', ({ records }) => records.open('a/1')],
  ['records.watch', 'read', 'record', ({ records }) => records.watch('a/*', ignore)],
  ['records.get', 'read', 'record', ({ records }) => records.get('a/1')],
  ['records.list', 'read', 'record', ({ records }) => records.list('a/*')],
  ['records.set', 'write', 'record', ({ records }) => records.set('a/1', { n: 2 })],
  ['records.patch', 'write', 'record', ({ records }) => records.patch('a/1', [{ op: 'set', path: 'n', value: 3 }])],
  ['records.delete', 'write', 'record', ({ records }) => records.delete('a/1')],
  ['records.listen', 'listen', 'record', ({ records }) => records.listen('a/*', ignore)],
  ['rpc.provide', 'provide', 'rpc', ({ rpc }) => rpc.provide('a/2', ignore)],
  ['rpc.call', 'call', 'rpc', ({ rpc }) => rpc.call('a/1', null)],
  ['presence.join', 'join', 'presence', ({ presence }) => presence.join('a/1', {})],
  ['presence.list', 'read', 'presence', ({ presence }) => presence.list('a/1')],
  ['presence.subscribe', 'read', 'presence', ({ presence }) => presence.subscribe('a/1', ignore)],
];

describe('Every operation', () => {
  for (const [title, verb, kind, operate] of OPERATIONS) {
    it(`${title} needs ${verb} on the kind ${kind}, and keeps needing it`, async () => {
      // Each user is granted the one verb that they are named for.
      let isRevoked = false;
      const grant = (own) => async (context) => !isRevoked && context.user.id === own && context.kind === kind;
      const rule = { match: 'a/*', ...Object.fromEntries(VERBS.map((own) => [own, grant(own)])) };
      const node = await startNode({ auth: byName, rules: [rule] });
      const backend = node.client();
      await backend.rpc.provide('a/1', () => 1).ready;
      await backend.records.set('a/1', { n: 1 });

      let client, result;
      for (const id of [...VERBS.filter((other) => other !== verb), verb]) {
        assert.deepEqual(await backend.records.get('a/1'), { value: { n: 1 }, version: 1 });
        client = await connect(node, { token: id });
        result = operate(client);
        assert.equal(await outcomeOf(result.ready ?? result), id === verb ? 'allowed' : 'DENIED', id);
      }

      isRevoked = true;
      await node.reauthorize(verb);
      if (result.ready) assert.equal((await until(() => result.error)).code, 'DENIED');
      else assert.equal(await outcomeOf(operate(client)), 'DENIED');
    });
  }
});
