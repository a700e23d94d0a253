import assert from 'node:assert/strict';
import { exportJWK, exportSPKI, generateKeyPair, UnsecuredJWT } from 'jose';
import { connect, dial, startNode } from '../support/nodes.js';
import { openRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { inMs, JWT, SECRET, serve, sign } from './support.js';

async function goodbyeFor(node, token) {
  const raw = await openRaw(node);
  raw.send('Hello', token === undefined ? {} : { token });
  const bye = await raw.closed();
  assert.ok(!raw.messages.some(({ name }) => name === 'Welcome'));
  return bye;
}

async function assertRefused(node, token, why) {
  const { message, ...bye } = await goodbyeFor(node, token);
  assert.deepEqual(bye, { closeCode: 4003, code: 'UNAUTHENTICATED', reconnect: false });
  assert.match(message, why);
  if (typeof token === 'string') assert.ok(!JSON.stringify([node.logs, message]).includes(token));
}

describe('A node with a JWT secret', () => {
  it('makes a user of the claims, with sub for the id whatever the claim id says', async () => {
    const node = await startNode({ auth: JWT });
    const client = await connect(node, { token: await sign({ sub: 'ada', id: 'root', role: 'editor' }) });
    assert.deepEqual(client.user, { sub: 'ada', id: 'ada', role: 'editor' });
  });

  for (const [what, tokenOf, why] of [
    ['no token', () => undefined, /needs a token/],
    ['text that is no JWT', () => 'let-me-in', /not a signed JWT/],
    ['a token that is not text', () => 7, /must be a string/],
    ['a huge token', () => 'x'.repeat(20_000), /at most 16384/],
    ['an unsigned token', () => new UnsecuredJWT({ sub: 'ada' }).encode(), /algorithm/],
    ['another secret', () => sign({ sub: 'ada' }, { key: Buffer.from(`${SECRET}!`) }), /wrong signature/],
    ['a token that expired long ago', () => sign({ sub: 'ada', exp: inMs(-60_000) }), /expired/],
    ['a token that has just expired', () => sign({ sub: 'ada', exp: inMs(-1) }), /expired/],
    ['a token that is not valid yet', () => sign({ sub: 'ada', nbf: inMs(60_000) }), /"nbf"/],
    ['an id claim without sub', () => sign({ id: 'ada' }), /"sub"/],
    ['a sub with a control character', () => sign({ sub: 'ada\n' }), /printable/],
    [
      'a public-key algorithm',
      async () => sign({ sub: 'ada' }, { alg: 'ES256', key: (await generateKeyPair('ES256')).privateKey }),
      /algorithm/,
    ],
  ]) {
    it(`refuses ${what}, and quotes it nowhere`, async () => {
      await assertRefused(await startNode({ auth: JWT }), await tokenOf(), why);
    });
  }

  it("allows for an issuer's clock that is a little ahead", async () => {
    const node = await startNode({ auth: JWT });
    assert.equal((await connect(node, { token: await sign({ sub: 'ada', nbf: inMs(2000) }) })).user.id, 'ada');
  });

  it('checks the issuer and the audience', async () => {
    const node = await startNode({ auth: { jwt: { secret: SECRET, issuer: 'us', audience: ['app', 'tool'] } } });
    await connect(node, { token: await sign({ sub: 'ada', iss: 'us', aud: 'tool' }) });
    await assertRefused(node, await sign({ sub: 'ada', iss: 'them', aud: 'app' }), /"iss"/);
    await assertRefused(node, await sign({ sub: 'ada', iss: 'us' }), /"aud"/);
  });

  it('warns of a short secret', async () => {
    const node = await startNode({ auth: { jwt: { secret: 'short' } } });
    assert.ok(node.logs.some(({ msg }) => /under 32 bytes/.test(msg)));
  });
});

describe('A node with a JWKS URL', () => {
  async function makeKey(alg, kid) {
    const { privateKey, publicKey } = await generateKeyPair(alg);
    const token = await sign({ sub: kid }, { alg, kid, key: privateKey });
    return { publicKey, jwk: { ...(await exportJWK(publicKey)), kid }, token };
  }

  async function startWithKeys(keys) {
    const issuer = await serve((response) => response.end(JSON.stringify({ keys: keys.map(({ jwk }) => jwk) })));
    return { issuer, node: await startNode({ auth: { jwt: { jwksUrl: issuer.url } } }) };
  }

  it('admits tokens of RSA, elliptic-curve and Edwards keys, with one fetch for all', async () => {
    const keys = await Promise.all(['RS256', 'ES256', 'EdDSA'].map((alg) => makeKey(alg, alg)));
    const { node, issuer } = await startWithKeys(keys);
    const clients = await Promise.all(keys.map(({ token }) => connect(node, { token })));
    assert.deepEqual(
      clients.map(({ user }) => user.id),
      ['RS256', 'ES256', 'EdDSA'],
    );
    assert.equal(issuer.calls.length, 1);
  });

  it('refuses a token that uses the public key as a secret', async () => {
    const key = await makeKey('ES256', 'one');
    const { node } = await startWithKeys([key]);
    const token = await sign({ sub: 'ada' }, { kid: 'one', key: Buffer.from(await exportSPKI(key.publicKey)) });
    await assertRefused(node, token, /algorithm/);
  });

  it('refuses a key that the issuer does not have, and another key under a known kid', async () => {
    const { node } = await startWithKeys([await makeKey('ES256', 'one')]);
    await assertRefused(node, (await makeKey('ES256', 'two')).token, /unknown key/);
    await assertRefused(node, (await makeKey('ES256', 'one')).token, /wrong signature/);
  });

  it('admits a key that was added just after the last fetch', async () => {
    const [old, added] = await Promise.all([makeKey('ES256', 'old'), makeKey('ES256', 'added')]);
    const keys = [old];
    const { node } = await startWithKeys(keys);
    await connect(node, { token: old.token });
    keys.push(added);
    assert.equal((await connect(node, { token: added.token })).user.id, 'added');
  });

  it('admits nobody while the keys cannot be had, and the client gets in once they can', async () => {
    const key = await makeKey('ES256', 'one');
    let isUp = false;
    const issuer = await serve((response) => response.end(isUp ? JSON.stringify({ keys: [key.jwk] }) : '<html>'));
    const node = await startNode({ auth: { jwt: { jwksUrl: issuer.url } } });
    const client = dial(node, { token: key.token });
    assert.equal((await until(() => client.error)).code, 'UNAVAILABLE');
    assert.ok(node.logs.some(({ failure }) => /jwksUrl cannot be had/.test(failure)));
    isUp = true;
    await client.ready;
  });
});
