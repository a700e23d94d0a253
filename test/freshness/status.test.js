import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import { HandlerLag } from '../../dist/client/records/handler-lag.js';
import { LagMonitor } from '../../dist/client/records/lag.js';
import { Notifier } from '../../dist/client/records/notifier.js';
import { afterTest } from '../support/cleanup.js';

const ignore = () => {};

/** A client that has had a marker on time, and then one that was 3 s late. */
function startBehind() {
  const notifier = new Notifier(ignore, ignore);
  const lag = new LagMonitor(new HandlerLag(notifier), notifier, ignore);
  afterTest(() => lag.onClose());
  lag.onMarker(performance.now(), true);
  lag.onMarker(performance.now() - 3000, true);
  assert.equal(lag.isBehind, true);
  return { notifier, lag };
}

describe('a client that is behind', () => {
  it('stays so until handlers have had the changes that came with a marker that is on time', async () => {
    const { notifier, lag } = startBehind();
    const seen = [];
    notifier.onGroupBegin();
    notifier.defer(() => seen.push(lag.isBehind));
    lag.onMarker(performance.now(), false);
    notifier.defer(() => seen.push(lag.isBehind));
    notifier.onGroupEnd();
    await setImmediate();
    assert.deepEqual([...seen, lag.isBehind], [true, true, false]);
  });

  it('does not count a marker of a connection that it has lost since', async () => {
    const { notifier, lag } = startBehind();
    notifier.onGroupBegin();
    lag.onMarker(performance.now() - 3000, true);
    lag.onLost();
    notifier.onGroupEnd();
    await setImmediate();
    assert.equal(lag.isBehind, false);
  });
});
