import assert from 'node:assert/strict';
import { decodeValue, encodeValue } from '../../dist/protocol/values.js';
import { TabStorage } from '../offline/support.js';
import { afterTest } from '../support/cleanup.js';
import { connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { SEED } from '../support/random.js';
import { until } from '../support/wait.js';
import { checkOffline } from './checker/offline.js';
import { SeededRandom } from './seeded-random.js';
import { Device } from './workload/device.js';
import { OperationHistory } from './workload/operation-history.js';

const kindsOf = (violations) => [...new Set(violations.map((violation) => violation.split(':')[0]))];

describe('the checker of offline stores', () => {
  const check = (write, log, { loss, pendingWrites = 0 } = {}) =>
    kindsOf(
      checkOffline({ storedWrites: [{ id: 'a1', sentAt: 10, ...write }], loss }, new Map([['x', { value: { log } }]]), [
        { name: 'a', pendingWrites },
      ]),
    );

  it('accepts either fate for a write that was not stored, is in doubt, or may have been lost by Redis', () => {
    for (const log of [[], ['a1']]) {
      assert.deepEqual(check({}, log), []);
      assert.deepEqual(check({ isStored: true, outcome: 'OUTCOME_UNKNOWN' }, log), []);
      assert.deepEqual(check({ isStored: true }, log, { loss: { from: 20, to: 30 } }), []);
    }
  });

  it('finds writes that stay pending, apply although refused, fail without a cause, or come from nobody', () => {
    assert.deepEqual(check({}, [], { pendingWrites: 1 }), ['unsettled']);
    assert.deepEqual(check({ outcome: 'UNAVAILABLE' }, ['a1']), ['refused']);
    assert.deepEqual(check({ outcome: 'CONFLICT' }, []), ['error']);
    assert.deepEqual(check({}, ['b1']), ['invented']);
  });

  /** Runs the workload's device on a node. `damage` changes its disk whenever a tab is killed. */
  async function violationsWith(damage) {
    const node = await startNode();
    const [reader, proxy, history] = [await connect(node), await startProxy(node), new OperationHistory()];
    class Storage extends TabStorage {
      crash() {
        super.crash();
        damage(device.disk);
      }
    }
    const device = new Device('device', proxy, 1, history, new SeededRandom(SEED, 'device'), Storage);
    afterTest(() => device.close());
    // Every tab leaves writes that were applied and never confirmed, and others that were never sent.
    const write = async (isDone) => {
      const { length } = history.storedWrites;
      device.step();
      await until(() => isDone(history.storedWrites[length]));
    };
    const isApplied = async ({ id }) => (await reader.records.get(device.recordName))?.value.log.includes(id);
    await write(({ outcome }) => outcome);
    proxy.silence('down');
    await write(isApplied);
    proxy.refuse();
    for (let count = 0; count < 2; count++) await write(({ isStored }) => isStored);
    await device.settle();
    await until(() => device.pendingWrites === 0);
    const stored = new Map([[device.recordName, await reader.records.get(device.recordName)]]);
    return kindsOf([...checkOffline(history, stored, [device]), ...history.errors]);
  }

  it('passes a sound store', async () => assert.deepEqual(await violationsWith(() => {}), []));

  it('catches a store that forgets a write', async () => {
    assert.deepEqual(await violationsWith((disk) => disk.entries.delete(disk.keys('write').at(-1))), ['lost']);
  });

  it('catches a store that sends under a new identity', async () => {
    const rename = (key) => key.replace(/^(tab|write|unsent)\n/, '$&new');
    const damage = (disk) => (disk.entries = new Map([...disk.entries].map(([key, bytes]) => [rename(key), bytes])));
    assert.deepEqual(await violationsWith(damage), ['doubled']);
  });

  it('catches a store that swaps two writes', async () => {
    const damage = (disk) => {
      const [a, b] = disk.keys('write').slice(-2);
      const [first, second] = [a, b].map((key) => decodeValue(disk.entries.get(key)));
      // Each keeps its times, which are the first two fields.
      const mix = (times, content) => new Uint8Array(encodeValue([...times.slice(0, 2), ...content.slice(2)]));
      disk.entries.set(a, mix(first, second)).set(b, mix(second, first));
    };
    assert.deepEqual(await violationsWith(damage), ['reordered']);
  });
});
