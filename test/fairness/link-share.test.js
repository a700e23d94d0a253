import assert from 'node:assert/strict';
import { WriteBacklog } from '../../dist/server/connection/write-backlog.js';
import { LinkShare } from '../../dist/server/features/records/upstream/link-share.js';

const KIB = 1024;

/** The share after each round trip, on a link that takes `baseMs` and an origin that handles `kibPerMs`. */
async function sharesOn(baseMs, kibPerMs) {
  let answer;
  let now = 0;
  const share = new LinkShare({ send: ({ onAnswer }) => (answer = onAnswer) });
  const shares = [];
  while (shares.length < 100) {
    performance.now = () => now;
    const adjusted = share.adjust();
    now += baseMs + share.bytes / KIB / kibPerMs;
    answer();
    delete performance.now;
    await adjusted;
    shares.push(share.bytes / KIB);
  }
  return shares;
}

describe("a client's share of an edge's link", () => {
  it('is a few milliseconds of work for an origin nearby, however fast that is', async () => {
    for (const kibPerMs of [30, 300]) {
      const workMs = (await sharesOn(0.2, kibPerMs)).slice(15).map((kib) => kib / kibPerMs);
      assert.ok(Math.min(...workMs) > 3 && Math.max(...workMs) < 5, String(workMs));
    }
  });

  it('is a few writes at first, and stays small for an origin that finds them costly', async () => {
    const shares = await sharesOn(0.2, 3);
    assert.ok(Math.max(...shares) < 20, String(shares));
  });

  it('grows quickly on a long link, until it delays the origin by 10 ms', async () => {
    const shares = await sharesOn(50, 60);
    assert.deepEqual(shares.slice(0, 4), [32, 64, 128, 256]);
    assert.ok(shares.at(-1) > 10 * 60 && Math.max(...shares) < 11 * 60, String(shares));
  });

  it('lets the client go on once half of it is answered, while the round trip is still being measured', async () => {
    const backlog = new WriteBacklog({ bytes: 0, share: { bytes: 32 * KIB, adjust: () => new Promise(() => {}) } });
    const waits = [backlog.add(12 * KIB), backlog.add(12 * KIB), backlog.add(12 * KIB)];
    assert.deepEqual(waits.map(Boolean), [false, false, true]);
    backlog.remove(12 * KIB);
    backlog.remove(12 * KIB);
    await waits[2];
  });
});
