import assert from 'node:assert/strict';
import { encodeEvent } from '../../dist/protocol/codec.generated.js';
import { MessageWriter } from '../../dist/protocol/message-writer.js';
import { writeLine } from '../../dist/server/json/json-messages.js';
import { SharedText } from '../../dist/server/json/shared-text.js';
import { atOnce } from '../../dist/server/support/slices.js';
import { range } from '../cluster/support.js';
import { afterTest } from '../support/cleanup.js';
import { startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { connectJson } from '../transports/json-client.js';
import { readyStream } from './support.js';

/** Each reader has the topic `all` and one of its own, so that no two get the same batch. */
const READERS = 6;
const ROUNDS = 40;

/** Counts how often this process turns a value with the key `counted` into JSON. */
function countTranslations() {
  const { stringify } = JSON;
  const counter = { count: 0 };
  JSON.stringify = (value, ...rest) => {
    if (value?.counted !== undefined) counter.count++;
    return stringify(value, ...rest);
  };
  afterTest(() => void (JSON.stringify = stringify));
  return counter;
}

/** Each opens a reader of some names, and returns a function that gives the data of its events so far. */
const FORMATS = {
  async 'server-sent events'(node, names) {
    const stream = await readyStream(node, names.map((name) => `events=${name}`).join('&'));
    return () => stream.dataOf('message').map(({ data }) => data);
  },
  async 'millrace.json'(node, names) {
    const json = await connectJson(node);
    for (const [index, name] of names.entries()) json.send('Subscribe', index + 1, name);
    await until(() => json.texts.filter((text) => text.startsWith('["Ok"')).length === names.length);
    return () => json.texts.filter((text) => /^\["(Stamped)?Event"/.test(text)).map((text) => JSON.parse(text).at(-1));
  },
};

describe('text for many readers', () => {
  for (const [format, open] of Object.entries(FORMATS)) {
    for (const [kind, settings] of Object.entries({ plain: {}, 'with history': { history: { size: 100 } } })) {
      it(`is made once for each event, ${kind}, as ${format}`, async () => {
        const node = await startNode({ topics: [{ match: 'all', ...settings }] });
        const readers = await Promise.all(range(READERS).map((index) => open(node, ['all', `own/${index}`])));
        const { events } = node.client();
        const translations = countTranslations();
        // Short and long messages are recognised in different ways, and these differ only in their middle.
        const dataOf = (round) => ({ before: 'x'.repeat(round % 2 && 300), counted: round, after: 'é'.repeat(20) });
        for (const round of range(ROUNDS)) {
          events.emit('all', dataOf(round));
          for (const index of range(READERS)) events.emit(`own/${index}`, index);
        }
        for (const [index, received] of readers.entries()) {
          await until(() => received().length === 2 * ROUNDS);
          const [shared, own] = ['object', 'number'].map((type) => received().filter((data) => typeof data === type));
          assert.deepEqual(shared, range(ROUNDS).map(dataOf));
          assert.deepEqual(own, Array(ROUNDS).fill(index));
        }
        assert.equal(translations.count, ROUNDS);
      });
    }

    it(`keeps the order of a burst of many runs, with a large event inside, as ${format}`, async () => {
      const node = await startNode();
      const readers = await Promise.all(range(2).map(() => open(node, ['all'])));
      const sent = range(3000).map((index) => `${index}`.padEnd(index === 1500 ? 100_000 : 40, '\n'));
      const { events } = node.client();
      for (const data of sent) events.emit('all', data);
      for (const received of readers) {
        await until(() => received().length === sent.length);
        assert.deepEqual(received(), sent);
      }
    });
  }

  it('keeps no more memory alive than the cache counts', () => {
    const bytes = encodeEvent(new MessageWriter(), 'a', Uint8Array.of(1)).end().take();
    const text = atOnce(new SharedText(writeLine, { valueBytes: 1024 }).ofRun({ bytes, start: 0, end: bytes.length }));
    assert.equal(text.toString(), '["Event","a",1]\n');
    assert.equal(text.buffer.byteLength, text.length);
  });

  it('is made once for each state of a record, as server-sent events', async () => {
    const node = await startNode();
    const streams = await Promise.all(range(READERS).map(() => readyStream(node, 'records=doc')));
    const { records } = node.client();
    const translations = countTranslations();
    for (const counted of range(3)) {
      await records.set('doc', { counted });
      for (const stream of streams)
        assert.deepEqual((await stream.first(counted + 1, 'record')).at(-1).value, { counted });
    }
    assert.equal(translations.count, 3);
  });
});
