import assert from 'node:assert/strict';
import { createServer, MillraceError } from 'millrace';
import { parseConfig } from '../../dist/server/config/config.js';
import { tableRows } from '../support/docs.js';

describe('the options of a server', () => {
  for (const [options, message] of [
    [null, /^The options must be an object/],
    [{ prot: 1 }, /"prot" is unknown: did you mean "port"\?/],
    [{ limits: { valuebytes: 1 } }, /"limits.valuebytes" is unknown: did you mean "valueBytes"\?/],
    [{ port: '6020' }, /"port" must be a whole number from 0 to 65535, not "6020"/],
    [{ port: 65_536 }, /"port" must be a whole number from 0 to 65535/],
    [{ batchMs: 0.5 }, /"batchMs" must be a whole number/],
    [{ host: '' }, /"host" must not be empty/],
    [{ data: true }, /"data" must be the path of a folder, or false/],
    [{ allowAnonymous: 'false' }, /"allowAnonymous" must be true or false/],
    [{ origins: 'https://app.example.com' }, /"origins" must be a list/],
    [{ origins: ['app.example.com'] }, /"origins.0" is invalid.*"https:\/\/app.example.com"/],
    [{ origins: ['https://*.example.com'] }, /"origins.0" is invalid.*wildcard/],
    [{ limits: [] }, /"limits" must be an object/],
    [{ limits: { loginMs: 2 ** 31 } }, /"limits.loginMs" must be a whole number/],
    [{ limits: { batchBytes: 1000 } }, /"limits" needs batchBytes to be at least/],
    [{ topics: [{ sender: true }] }, /"topics.0.match" is required/],
    [{ topics: [{ match: 'a*' }] }, /"topics.0.match.0" is invalid.*whole segments/],
    [{ log: { level: 'loud' } }, /"log.level" must be one of trace/],
  ]) {
    it(`may not be ${JSON.stringify(options)}`, () => {
      assert.throws(() => createServer(options), { constructor: MillraceError, code: 'INVALID_OPTION', message });
    });
  }

  it('count as absent where they are undefined', () => {
    assert.deepEqual(parseConfig({ port: undefined, limits: { depth: undefined } }), parseConfig({}));
  });

  it('are checked for close too, which then leaves the server open', async () => {
    const server = createServer({ data: false });
    await assert.rejects(server.close({ drain: 1 }), { code: 'INVALID_OPTION', message: /"drainMs"/ });
    await server.client().ready;
    await server.close();
  });

  it('have the defaults that the configuration page gives', () => {
    const config = parseConfig({});
    const asWritten = (value) => JSON.stringify(value).replaceAll('"', "'");
    const documented = (heading) => new Map(tableRows('docs/configuration.md', heading).map((row) => row.slice(0, 2)));

    const limits = Object.entries(config.limits).filter(([, value]) => Number.isFinite(value));
    for (const [key, value] of limits) assert.equal(documented('Limits').get(key), asWritten(value), key);
    const plain = Object.entries(config).filter(([, value]) => ['string', 'number', 'boolean'].includes(typeof value));
    for (const [key, value] of plain) assert.equal(documented('Options').get(key), asWritten(value), key);
    assert.ok(limits.length > 0 && plain.length > 0);
  });
});
