import assert from 'node:assert/strict';
import { Marks } from '../../dist/server/backbone/ledger/marks.js';
import { NO_ENTRY } from '../../dist/server/backbone/ledger/store.js';
import { ConnectionAuthor } from '../../dist/server/records/author.js';

describe('writes that are sent once', () => {
  const authorOf = (id, isSentOnce) =>
    new ConnectionAuthor({ clientId: 'a'.repeat(20), user: { id } }, { bytes: 0 }, isSentOnce);
  const writeBy = (author, id, age = 0) => ({ author, id, previous: 0, epoch: 0, age });

  it("are each new, and do not push out a client's mark", () => {
    const marks = new Marks(NO_ENTRY, 60_000);
    const client = authorOf('ada', false);
    marks.noteApplied(writeBy(client, 1), 1);
    for (let user = 0; user < 3000; user++) {
      const write = writeBy(authorOf(`user-${user}`, true), 1);
      assert.equal(marks.standingOf(write), 'new');
      marks.noteApplied(write, user + 2);
    }
    const stored = marks.pruned();
    assert.equal(stored.marks.length, 2);
    assert.equal(new Marks({ ...NO_ENTRY, ...stored }, 60_000).standingOf(writeBy(client, 1, 100)), 'applied');
  });
});
