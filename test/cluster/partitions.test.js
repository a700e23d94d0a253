import assert from 'node:assert/strict';
import { matches } from '../../dist/protocol/names.js';
import {
  historyShardOf,
  historyShardsOf,
  recordShardOf,
  recordShardsOf,
  shardOf,
} from '../../dist/server/adapters/shards.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { fc } from '../support/random.js';

const topicsOf = (topics) => parseConfig({ topics }).topics;

const ROOMS = { match: 'rooms/*/**', partition: 2 };
const BANK = { match: ['accounts/*', 'transfers/*'], partition: 'bank' };

describe("a record's shard", () => {
  const topics = topicsOf([]);

  it('never changes, since it is part of the stored format', () => {
    const shards = ['doc', 'orders/1', 'orders/2', 'é/😀'].map((name) => recordShardOf(name, topics));
    assert.deepEqual(shards, [50, 41, 10, 1]);
  });

  it('spreads names that differ only in their last segment evenly', () => {
    const counts = Array(64).fill(0);
    for (let id = 0; id < 64_000; id++) counts[recordShardOf(`orders/${id}`, topics)]++;
    assert.ok(Math.min(...counts) > 850 && Math.max(...counts) < 1150, counts.join());
  });
});

describe('the setting partition', () => {
  const topics = topicsOf([ROOMS, BANK]);

  it('keeps the records and the history of a partition in one shard', () => {
    for (const names of [
      ['rooms/7/state', 'rooms/7/chat/1'],
      ['accounts/a', 'transfers/17'],
    ]) {
      const shards = names.flatMap((name) => [recordShardOf(name, topics), historyShardOf(name, topics)]);
      assert.equal(new Set(shards).size, 1);
    }
    assert.notEqual(recordShardOf('rooms/7/state', topics), recordShardOf('rooms/8/state', topics));
  });

  it('leaves the history of other names in the log of their first segment', () => {
    assert.equal(historyShardOf('chat/7', topics), shardOf('chat'));
  });

  it('lets a selector within a partition do with one shard', () => {
    const counts = ['rooms/7/**', 'accounts/*', 'rooms/*/state', 'orders/*'].map(
      (selector) => recordShardsOf(selector, topics).length,
    );
    assert.deepEqual(counts, [1, 1, 64, 64]);
  });

  it('never puts a name outside the shards of a selector that matches it', () => {
    const path = (...segments) => fc.array(fc.constantFrom(...segments), { minLength: 1, maxLength: 3 });
    const selector = fc.tuple(path('a', 'b', '*'), fc.constantFrom('', '/**')).map(([at, end]) => at.join('/') + end);
    const entry = fc.record({ match: selector, partition: fc.constantFrom(undefined, 1, 2, 'x', '*') });
    const names = fc.array(path('a', 'b', 'c').map((segments) => segments.join('/')));
    fc.assert(
      fc.property(fc.array(entry, { maxLength: 4 }), selector, names, (entries, wanted, all) => {
        const some = topicsOf(entries);
        for (const name of all.filter((each) => matches(wanted, each))) {
          assert.ok(recordShardsOf(wanted, some).includes(recordShardOf(name, some)));
          assert.ok(historyShardsOf(wanted, some).includes(historyShardOf(name, some)));
        }
      }),
    );
  });

  it('is compared without the topics that do not bear on it', () => {
    const settingsOf = (...entries) => topicsOf(entries).partitionSettings;
    assert.equal(settingsOf({ match: 'chat/*', sender: true }, BANK, ROOMS), topics.partitionSettings);
    assert.notEqual(settingsOf({ match: 'rooms/lobby/*' }, ROOMS, BANK), topics.partitionSettings);
    assert.equal(settingsOf({ match: 'chat/*' }), '');
  });

  it('must be a number of segments or a label', () => {
    for (const partition of [0, 1.5, '', true]) {
      assert.throws(() => topicsOf([{ match: 'a', partition }]), { code: 'INVALID_OPTION', message: /partition/ });
    }
  });
});
