import assert from 'node:assert/strict';
import { createServer, MillraceError } from 'millrace';
import { parseConfig } from '../../dist/server/config/config.js';
import { readPage, tableRows } from '../support/docs.js';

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
});

describe('the configuration page', () => {
  const defaults = parseConfig({});
  const rowsOf = (heading) => tableRows('docs/configuration.md', heading);
  /** A default as the page writes it, in JavaScript. */
  const valueOf = (text) => (text === '' || text === 'none' ? undefined : JSON.parse(text.replaceAll("'", '"')));

  for (const [heading, file, type] of [
    ['Options', 'options.ts', 'ServerOptions'],
    ['Limits', 'limits.ts', 'Limits'],
  ]) {
    it(`has every key of ${type}, and no other`, () => {
      const [, body] = new RegExp(`interface ${type} .*?^(.*?)^}`, 'ms').exec(readPage(`src/server/config/${file}`));
      const declared = [...body.matchAll(/^ {2}readonly (\w+)/gm)].map(([, key]) => key);
      const documented = rowsOf(heading).map(([key]) => key.split('.')[0]);
      assert.deepEqual(new Set(documented), new Set(declared));
    });
  }

  it('gives the default of each option', () => {
    for (const [path, text] of rowsOf('Options')) {
      const [key, inner] = path.split('.');
      const value = valueOf(text);
      const given = parseConfig({ [key]: inner ? { [inner]: value } : value });
      if (value !== undefined) assert.deepEqual(given[key], defaults[key], path);
      else if (key !== 'limits') assert.equal(inner ? defaults[key][inner] : defaults[key], undefined, path);
    }
  });

  it('gives the default of each limit and each setting of a topic', () => {
    for (const [key, text] of rowsOf('Limits')) assert.equal(valueOf(text), defaults.limits[key], key);
    const settings = rowsOf('Topics').map(([key, text]) => [key, valueOf(text)]);
    assert.deepEqual(Object.fromEntries(settings), { history: undefined, ...defaults.topics.settingsOf('a') });
  });
});
