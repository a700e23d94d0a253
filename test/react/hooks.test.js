import assert from 'node:assert/strict';
import { useStatus } from 'millrace/react';
import { createElement } from 'react';
import { renderToString } from 'react-dom/server';
import { becomes } from '../records/support.js';
import { launchBrowser } from '../support/browser.js';
import { connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { tree } from './components.js';
import { bundlePage, openHarness } from './support.js';

const record = (name, more) => ({ hook: 'useRecord', args: [name], ...more });
const event = (selector, label, options) => ({ hook: 'useEvent', args: [selector, options], label });
const presence = (...args) => ({ hook: 'usePresence', args });
const STATUS = { hook: 'useStatus' };
const [LOADING, LIVE, CLOSED] = [{ status: 'loading' }, { status: 'live' }, { status: 'closed' }];
const live = (value) => ({ ...LIVE, value });
const room = (...members) => ({ ...LIVE, members });

const ALLOW = { read: true, write: true, emit: true, join: true };
const RULES = [{ match: 'secret' }, { match: 'stage', read: true }, { match: '**', ...ALLOW }];

describe('React hooks, under StrictMode @slow', function () {
  this.timeout(30_000);
  needs('chromium');
  let browser, context, script, node, backend, proxy, harness;

  before(async () => {
    [browser, script] = await Promise.all([launchBrowser(), bundlePage()]);
    context = await browser.newContext();
  });
  after(() => browser?.close());
  beforeEach(async () => {
    node = await startNode({ rules: RULES, topics: [{ match: 'log', history: { size: 10 } }] });
    backend = node.client();
    await Promise.all([backend.records.set('doc/1', 'one'), backend.records.set('doc/2', 'two')]);
    [proxy, harness] = await Promise.all([startProxy(node), openHarness(context, script, node)]);
    await harness.connect(proxy.url);
  });

  const emit = (name, data) => backend.events.emit(name, data, { confirm: true });

  it('keep one handle for a query as it changes, with the old rows until the new ones are there', async () => {
    const render = (...args) => harness.render({ a: { hook: 'useQuery', args } });
    const first = { limit: 1 };
    await render('doc/*', first);
    await harness.shows('a', { ...LIVE, rows: ['one'], query: first });
    await backend.records.set('doc/1', 'uno');
    await harness.shows('a', { ...LIVE, rows: ['uno'], query: first });

    proxy.stall('down');
    await render('doc/*', { offset: 1 });
    await harness.shows('a', { ...LIVE, rows: ['uno'], query: first });
    proxy.restore();
    await harness.shows('a', { ...LIVE, rows: ['two'], query: { offset: 1 } });
    await render('doc/*', { offset: -1 });
    await harness.shows('a', { ...LIVE, error: 'INVALID_OPTION', rows: ['two'], query: { offset: 1 } });
    await render('doc/*');
    await harness.shows('a', { ...LIVE, rows: ['uno', 'two'], query: {} });

    await render(null);
    await harness.shows('a', { ...CLOSED, rows: [] });
    await becomes(harness.handles, ['query doc/*: closed']);
    await render('doc/*', { limit: -1 });
    await harness.shows('a', { ...CLOSED, error: 'INVALID_OPTION', rows: [] });
    await render('doc/*', first);
    await harness.shows('a', { ...LIVE, rows: ['uno'], query: first });
  });

  it('share one handle for a record, which shows writes from both sides and closes with its last reader', async () => {
    await harness.render({ a: record('doc/1') });
    await harness.shows('a', live('one'));
    await harness.render({ a: record('doc/1'), b: record('doc/1') });
    assert.deepEqual((await harness.log('rendered', 'b'))[0], live('one'));

    await harness.page.evaluate("harness.records.b.set('mine')");
    await harness.shows('a', live('mine'));
    await harness.render({ c: record('doc/1') });
    await backend.records.delete('doc/1');
    await harness.shows('c', LIVE);
    assert.deepEqual(await harness.handles(), ['open doc/1: live']);

    await harness.render({});
    await becomes(harness.handles, ['open doc/1: closed']);
  });

  it('never render the value of the name before, and open nothing for null', async () => {
    await harness.render({ a: record(null), b: event(null), c: presence(null, 'Ada') });
    assert.deepEqual(await harness.handles(), []);
    await Promise.all([
      harness.shows('a', CLOSED),
      harness.shows('b', CLOSED),
      harness.shows('c', { ...CLOSED, members: [] }),
    ]);

    for (const [name, last] of [
      ['doc/1', live('one')],
      ['doc/2', live('two')],
      [null, CLOSED],
    ]) {
      const before = (await harness.log('rendered', 'a')).length;
      await harness.render({ a: record(name) });
      await harness.shows('a', last);
      const states = new Set((await harness.log('rendered', 'a')).slice(before).map((each) => JSON.stringify(each)));
      assert.deepEqual(
        [...states].map((each) => JSON.parse(each)),
        name ? [LOADING, last] : [last],
      );
    }
    assert.deepEqual(await harness.handles(), ['open doc/1: closed', 'open doc/2: closed']);
  });

  it('keep the old name live while a transition is suspended, and open the new one when it commits', async () => {
    await harness.render({ a: record('doc/1') });
    await harness.shows('a', live('one'));
    await harness.transition({
      a: record('doc/2'),
      b: event('chat'),
      c: presence('room', 'Ada'),
      d: record('doc/3', { suspends: true }),
    });
    await until(async () => (await harness.log('rendered', 'd')).length > 0);
    await backend.records.set('doc/1', 'still one');
    await harness.shows('a', live('still one'));
    assert.deepEqual(await harness.handles(), ['open doc/1: live']);

    await harness.resume();
    await Promise.all([harness.shows('a', live('two')), harness.shows('c', room('Ada'))]);
    assert.equal((await harness.handles())[0], 'open doc/1: closed');
  });

  it('give a refusal or a bad name as an error, and do not try again', async () => {
    const readers = { a: record('secret'), b: event('secret'), c: presence('secret'), d: presence('stage', 'Ada') };
    await harness.render({ ...readers, e: record('a//b'), f: event('a//b'), g: presence('a//b') });
    const [denied, invalid] = [
      { ...CLOSED, error: 'DENIED' },
      { ...CLOSED, error: 'INVALID_NAME' },
    ];
    for (const id of 'ab') await harness.shows(id, denied);
    for (const id of 'cd') await harness.shows(id, { ...denied, members: [] });
    for (const id of 'ef') await harness.shows(id, invalid);
    await harness.shows('g', { ...invalid, members: [] });
    assert.equal((await harness.handles()).length, 8);
  });

  it('send a meta whose change is inside a Set or a Map', async () => {
    for (const [item, entry] of [
      [1, 1],
      [2, 1],
      [2, 2],
    ]) {
      const meta = `{ set: new Set([${item}]), map: new Map([['a', ${entry}]]) }`;
      await harness.page.evaluate(`harness.render({ a: { hook: 'usePresence', args: ['room', ${meta}] } })`);
      await harness.shows('a', room({ set: [item], map: { a: entry } }));
    }
  });

  it('deliver each event once, to the handler of the latest render', async () => {
    await emit('log', 'past');
    await harness.render({ a: event('log', 'first', { replay: 5 }) });
    await harness.shows('a', LIVE);
    await harness.render({ a: event('log', 'second', { replay: 5 }) });
    await emit('log', 'present');
    await becomes(() => harness.log('heard', 'a'), ['first: past', 'second: present']);

    await harness.render({ a: event('chat/*', 'third') });
    await harness.shows('a', LIVE);
    await emit('log', 'unwanted');
    await emit('chat/7', 'hello');
    await becomes(() => harness.log('heard', 'a'), ['first: past', 'second: present', 'third: hello']);
    assert.deepEqual(await harness.handles(), ['subscribe log: closed', 'subscribe chat/*: live']);
  });

  it('join a room once, send only changes of meta, and leave with the name or the meta', async () => {
    const other = await connect(node);
    await other.presence.join('room', 'Grace').ready;
    const seen = [];
    await other.presence.subscribe('room', ({ type, meta }) => meta !== 'Grace' && seen.push(`${type} ${meta.name}`))
      .ready;

    await harness.render({ a: presence('room', { name: 'Ada' }) });
    await harness.shows('a', room('Grace', { name: 'Ada' }));
    await harness.flush();
    const sent = proxy.bytes.up;
    await harness.render({ a: presence('room', { name: 'Ada' }) });
    await harness.page.evaluate('new Promise(requestAnimationFrame)');
    assert.equal(proxy.bytes.up, sent);

    await harness.render({ a: presence('room', { name: 'Lovelace' }) });
    await harness.shows('a', room('Grace', { name: 'Lovelace' }));
    await harness.render({ a: presence('room') });
    await harness.shows('a', room('Grace'));
    await harness.render({ a: presence('hall', { name: 'Ada' }) });
    await harness.shows('a', room({ name: 'Ada' }));
    assert.deepEqual(seen, ['join Ada', 'update Lovelace', 'leave Lovelace']);
  });

  it('go stale while disconnected, and catch up afterwards', async () => {
    const readers = (meta) => ({ a: record('doc/1'), b: event('chat', 'b'), c: presence('room', meta), d: STATUS });
    await harness.render(readers('Ada'));
    await Promise.all([harness.shows('a', live('one')), harness.shows('b', LIVE), harness.shows('c', room('Ada'))]);
    proxy.refuse();
    await harness.shows('d', { status: 'reconnecting' });
    const last = async (id) => (await harness.log('committed', id)).at(-1);
    await becomes(
      () => Promise.all([...'abc'].map(async (id) => (await last(id)).status)),
      ['stale', 'stale', 'stale'],
    );
    assert.equal((await last('a')).value, 'one');

    await harness.render(readers('Lovelace'));
    await backend.records.set('doc/1', 'meanwhile');
    proxy.restore();
    await Promise.all([harness.shows('a', live('meanwhile')), harness.shows('d', { status: 'open' })]);
    await harness.shows('c', room('Lovelace'));
    assert.deepEqual(await harness.log('heard', 'b'), ['b: gap']);
  });

  it('start again with a new client', async () => {
    const readers = { a: record('doc/1'), b: presence('room', 'Ada') };
    await harness.render(readers);
    await Promise.all([harness.shows('a', live('one')), harness.shows('b', room('Ada'))]);
    const second = await startNode();
    await second.client().records.set('doc/1', 'elsewhere');
    await harness.connect(second.url);
    await harness.render(readers);
    await Promise.all([harness.shows('a', live('elsewhere')), harness.shows('b', room('Ada'))]);
    await becomes(() => backend.presence.list('room'), []);
  });

  it('render as loading on a server, with a client or without, and hydrate with a client that is open', async () => {
    const readers = { a: record('doc/1'), b: event('chat'), c: presence('room', 'Ada'), d: STATUS, e: record(null) };
    const html = renderToString(tree(null, readers));
    assert.deepEqual(html.match(/loading|connecting|closed/g), [
      'loading',
      'loading',
      'loading',
      'connecting',
      'closed',
    ]);
    assert.equal(renderToString(tree(backend, readers)), html);
    assert.deepEqual(await backend.presence.list('room'), []);

    await harness.hydrate(html, readers);
    await Promise.all([
      harness.shows('a', live('one')),
      harness.shows('c', room('Ada')),
      harness.shows('d', { status: 'open' }),
    ]);
  });
});

describe('a React hook without a provider @slow', () => {
  it('says what is missing', () => {
    assert.throws(() => renderToString(createElement(() => useStatus())), {
      code: 'INVALID_OPTION',
      message: /MillraceProvider/,
    });
  });
});
