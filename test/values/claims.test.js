import assert from 'node:assert/strict';
import { SignJWT } from 'jose';
import { connect, startNode } from '../support/nodes.js';

describe("a user's claims", () => {
  it('are refused by name if sub is a number, and warned of once if exp is in milliseconds', async () => {
    const secret = new Uint8Array(32).fill(1);
    const node = await startNode({ auth: { jwt: { secret } } });
    const logIn = async (claims) =>
      connect(node, { token: await new SignJWT(claims).setProtectedHeader({ alg: 'HS256' }).sign(secret) });
    await assert.rejects(logIn({ sub: 42 }), { code: 'UNAUTHENTICATED', message: /"sub" must be a string/ });
    const warnings = () => node.logs.filter(({ msg }) => /"exp" seems to be in milliseconds/.test(msg));
    await logIn({ sub: 'ada', exp: Number.MAX_SAFE_INTEGER });
    assert.equal(warnings().length, 0);
    for (const sub of ['bob', 'eve']) await logIn({ sub, exp: Date.now() + 60_000 });
    assert.deepEqual(
      warnings().map(({ user }) => user),
      ['bob'],
    );
  });

  it('may hold what only the rules can read, and keep their id whatever toJSON says', async () => {
    const auth = () => ({ id: 'ada', rooms: Promise.resolve(['a']), toJSON: () => ({}) });
    const rules = [{ match: '*', read: async ({ user, name }) => (await user.rooms).includes(name) }];
    const client = await connect(await startNode({ auth, rules }));
    assert.deepEqual(client.user, { id: 'ada', rooms: {} });
    assert.equal(await client.records.get('a'), undefined);
    await assert.rejects(client.records.get('b'), { code: 'DENIED' });
  });

  for (const [what, claim, sent] of [
    ['a Map with numbers as keys', { desks: new Map([[1, 'fx']]) }, { desks: { 1: 'fx' } }],
    ['a Map with objects as keys', new Map([[{}, 'fx']]), {}],
    ['the key __proto__', JSON.parse('{ "__proto__": 1 }'), { __proto_: 1 }],
  ]) {
    it(`reach an edge's origin and a provider if they hold ${what}`, async () => {
      const auth = ({ token }) => ({ id: token, claim });
      const rules = [{ match: '*', write: ({ user }) => user.id === 'ada', call: true, provide: true }];
      const origin = await startNode({ auth, rules, admin: ({ user }) => user.id === 'root' });
      const edge = await startNode({ auth, rules, upstream: { url: origin.url, token: 'root' } });
      const [ada, bob] = [await connect(edge, { token: 'ada' }), await connect(origin, { token: 'bob' })];
      await ada.records.set('a', 1);
      await bob.rpc.provide('who', (_data, { user }) => user).ready;
      for (const user of [ada.user, await ada.rpc.call('who')]) assert.deepEqual(user, { id: 'ada', claim: sent });
    });
  }
});
