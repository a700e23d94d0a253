import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { SignJWT } from 'jose';
import { createClient } from 'millrace/client';
import { decodeValue, encodeValue } from '../../dist/protocol/values.js';
import { goOnline, history, open } from '../records/support.js';
import { codeBlocks } from '../support/docs.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, dial, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { append, codesOf, Disk, leave, openTab, reopen, valueOf, visit } from './support.js';

describe('an offline store', () => {
  let node, other, disk;
  const [ada, bob] = [{ token: 'ada' }, { token: 'bob' }];
  beforeEach(() => (disk = new Disk()));

  describe('of one user', () => {
    beforeEach(async () => {
      node = await startNode({
        auth: ({ token }) => ({ id: token }),
        rules: [{ match: '**', read: true, write: true }],
      });
      other = await connect(node, { token: 'eve' });
      await other.records.set('list', []);
      await visit(node, disk, ['list'], ada);
      await leave(node, disk, (tab) => void append(tab, 'list', 'ada'), ada);
    });

    it('is neither shown to another, nor sent or changed by them', async () => {
      const before = new Map(disk.entries);
      const tab = await openTab(node, disk, bob);
      const list = tab.records.open('list');
      const values = history(list);
      await list.ready;
      await list.insert([], 'bob');
      assert.deepEqual([values, codesOf(tab), tab.pendingWrites], [[[], ['bob']], ['UNAUTHENTICATED'], 0]);
      await assert.rejects(tab.stored(), { code: 'UNAUTHENTICATED' });
      await tab.close();
      assert.deepEqual(disk.entries, before);
      await reopen(node, disk, ada);
      assert.deepEqual(await valueOf(other, 'list'), ['bob', 'ada']);
    });

    it('gives back what another wrote before the login', async () => {
      const tab = await openTab(node, disk, { ...bob, isOffline: true });
      const write = append(tab, 'list', 'bob');
      await tab.stored();
      await goOnline(tab);
      assert.deepEqual([disk.keys('write').length, await write], [1, 2]);
    });

    it('takes a query’s stored rows back from another, whom the node denies them', async () => {
      const rules = [{ match: '**', read: ({ user }) => user.id === 'ada', write: true }];
      const [guarded, store] = [await startNode({ auth: ({ token }) => ({ id: token }), rules }), new Disk()];
      const owner = await openTab(guarded, store, ada);
      await owner.records.set('notes/1', { text: 'private' });
      await owner.records.query('notes/*', {}).ready;
      await owner.close();
      const tab = await openTab(guarded, store, { ...bob, isOffline: true });
      const notes = tab.records.query('notes/*', {});
      await notes.ready;
      assert.equal(notes.count, 1);
      await goOnline(tab);
      await until(() => notes.status === 'closed');
      assert.deepEqual([notes.rows, notes.count], [[], 0]);
    });

    it('takes a watch’s stored records back from another', async () => {
      const rules = [{ match: '**', read: ({ user }) => user.id === 'ada', write: true }];
      const [guarded, store] = [await startNode({ auth: ({ token }) => ({ id: token }), rules }), new Disk()];
      const owner = await openTab(guarded, store, ada);
      await owner.records.set('notes/1', 'private');
      await owner.records.watch('notes/*', () => {}).ready;
      await owner.close();
      const tab = await openTab(guarded, store, { ...bob, isOffline: true });
      const seen = [];
      const notes = tab.records.watch('notes/*', (value) => seen.push(value));
      await notes.ready;
      await goOnline(tab);
      await until(() => notes.status === 'closed');
      assert.deepEqual(seen, ['private', undefined]);
    });

    it('does not send what another left in it without ever logging in', async () => {
      await leave(node, disk, (tab) => void append(tab, 'list', 'bob'), bob);
      const tab = await reopen(node, disk, ada);
      assert.deepEqual([await valueOf(other, 'list'), codesOf(tab)], [['ada'], ['UNAUTHENTICATED']]);
      assert.deepEqual([tab.errors[0].data[0].operations[0].item, disk.keys('write')], ['bob', []]);
    });

    it('is not taken over by another if its user has written and never logged in', async () => {
      const store = new Disk();
      await leave(node, store, (tab) => void append(tab, 'list', 'first'), ada);
      const tab = await reopen(node, store, bob);
      assert.deepEqual([await valueOf(other, 'list'), codesOf(tab)], [[], ['UNAUTHENTICATED']]);
      await reopen(node, store, ada);
      assert.deepEqual(await valueOf(other, 'list'), ['first']);
    });

    it('knows its user’s writes after the token has changed', async () => {
      const [renewing, store] = [await startNode({ auth: ({ token }) => ({ id: token.split('-')[0] }) }), new Disk()];
      await visit(renewing, store, ['list'], { token: 'ada-1' });
      await leave(renewing, store, (tab) => void append(tab, 'list', 0), { token: 'ada-1' });
      await leave(renewing, store, (tab) => void append(tab, 'list', 1), { token: () => 'ada-2' });
      const tab = await reopen(renewing, store, { token: 'ada-3' });
      assert.deepEqual([await valueOf(tab, 'list'), tab.errors], [[0, 1], []]);
    });

    it('tells users apart by the subject of their JWTs', async () => {
      const secret = new Uint8Array(32).fill(1);
      const [guarded, store] = [await startNode({ auth: { jwt: { secret } } }), new Disk()];
      const as = (sub) => ({
        token: () => new SignJWT({ sub, jti: randomUUID() }).setProtectedHeader({ alg: 'HS256' }).sign(secret),
      });
      for (const user of ['äda', 'bob', 'äda']) {
        await leave(guarded, store, (tab) => void append(tab, 'list', user), as(user));
      }
      const tab = await reopen(guarded, store, as('äda'));
      assert.deepEqual([await valueOf(tab, 'list'), codesOf(tab)], [['äda', 'äda'], ['UNAUTHENTICATED']]);
    });

    it('is not sent if the token function turns to another user', async () => {
      const tokens = ['ada'];
      const tab = await openTab(node, disk, { token: () => tokens.pop() ?? 'bob' });
      await tab.flush();
      assert.deepEqual([await valueOf(other, 'list'), tab.pendingWrites, disk.keys('write').length], [[], 1, 1]);
    });

    it('is emptied by clearOffline, also for tabs that are still open', async () => {
      const [leaving, staying] = await Promise.all([0, 1].map(() => openTab(node, disk, { ...ada, isOffline: true })));
      await staying.stored();
      await leaving.clearOffline();
      for (const tab of [leaving, staying]) void append(tab, 'other', 0);
      await assert.rejects(leaving.stored(), { code: 'CLOSED' });
      await assert.rejects(staying.stored(), { code: 'UNAVAILABLE', message: /cleared/ });
      assert.deepEqual([disk.entries.size, codesOf(leaving), codesOf(staying)], [0, [], ['UNAVAILABLE']]);
      const next = await reopen(node, disk, bob);
      assert.deepEqual([await valueOf(other, 'list'), next.errors], [[], []]);
    });
  });

  describe('that fails', () => {
    beforeEach(async () => {
      node = await startNode();
      other = await connect(node);
    });
    const breakDown = () => Promise.reject(new Error('the disk is gone'));

    it('is refused at once if it is neither a name nor a storage', () => {
      for (const offline of ['', true, null, {}]) {
        assert.throws(() => createClient(node.url, { offline }), { code: 'INVALID_OPTION' });
      }
    });

    it('is reported if there is no IndexedDB, and the client goes on from memory', async () => {
      const client = dial(node, { offline: 'name' });
      assert.equal(await append(client, 'list', 0), 1);
      await assert.rejects(client.stored(), { code: 'UNAVAILABLE', message: /no IndexedDB/ });
      assert.deepEqual(codesOf(client), ['UNAVAILABLE']);
    });

    it('is reported once when it is full, calls nothing stored, and recovers', async () => {
      const tab = await openTab(node, disk, { isOffline: true });
      void append(tab, 'list', 0);
      await tab.stored();
      disk.quota = disk.bytes;
      for (const item of [1, 2]) {
        void append(tab, 'list', item);
        await assert.rejects(tab.stored(), { code: 'LIMIT_EXCEEDED' });
      }
      assert.deepEqual([disk.keys('write').length, codesOf(tab)], [1, ['LIMIT_EXCEEDED']]);
      disk.quota = Infinity;
      await tab.stored();
      tab.crash();
      await reopen(node, disk);
      assert.deepEqual(await valueOf(other, 'list'), [0, 1, 2]);
    });

    it('gives up copies to make room for writes', async () => {
      await other.records.set('large', 'x'.repeat(5000));
      await visit(node, disk, ['large']);
      disk.quota = disk.bytes;
      await leave(node, disk, (tab) => void append(tab, 'list', 0));
      assert.deepEqual([disk.keys('value'), disk.keys('write').length], [[], 1]);
    });

    for (const whose of ['its own', 'a closed tab’s']) {
      it(`keeps ${whose} write while it is full, which applies once if the sender crashes`, async () => {
        await visit(node, disk, []);
        const first = await openTab(node, disk, { isOffline: true });
        void append(first, 'list', 0);
        await first.stored();
        disk.isFull = true;
        if (whose !== 'its own') first.crash();
        const sender = whose === 'its own' ? first : await openTab(node, disk, { isOffline: true });
        let keysWhenApplied;
        const crash = () => void ((keysWhenApplied ??= [disk.keys('write'), disk.keys('unsent')]), sender.crash());
        await other.records.watch('list', crash).ready;
        // The outcome is never stored.
        sender.storage.beforeCall = () => valueOf(other, 'list');
        sender.proxy.restore();
        await until(() => keysWhenApplied);
        assert.deepEqual([keysWhenApplied.map(({ length }) => length), codesOf(sender)], [[1, 0], ['LIMIT_EXCEEDED']]);
        await reopen(node, disk);
        assert.deepEqual([await valueOf(other, 'list'), disk.keys('write')], [[0], []]);
      });
    }

    it('keeps a transaction that was stored while its function runs again', async () => {
      const tab = await reopen(node, disk);
      let runs = 0;
      void tab.transaction(async (tx) => {
        if (++runs > 1) await new Promise(() => {});
        await tx.get('a');
        await other.records.set('a', 'theirs');
        tx.set('a', 'mine');
      });
      await until(() => runs === 2);
      await tab.stored();
      tab.crash();
      assert.deepEqual([codesOf(await reopen(node, disk)), await valueOf(other, 'a')], [['CONFLICT'], 'theirs']);
    });

    it('has a transaction that ran again while a save failed, once it calls that stored', async () => {
      const tab = await reopen(node, disk);
      let [runs, hasReturned] = [0, false];
      const failOnce = async (kind) => {
        if (kind !== 'write') return;
        tab.storage.beforeCall = () => {};
        await until(() => hasReturned);
        throw new DOMException('', 'QuotaExceededError');
      };
      void tab.transaction(async (tx) => {
        await tx.get('a');
        if (++runs === 1) await other.records.set('a', 'theirs');
        else {
          tab.storage.beforeCall = failOnce;
          tab.proxy.silence('up');
          await nextTurn();
          hasReturned = true;
        }
        tx.set('a', `run ${runs}`);
      });
      await until(() => tab.errors.length);
      await tab.stored();
      tab.crash();
      await reopen(node, disk);
      assert.equal(await valueOf(other, 'a'), 'run 2');
    });

    it('is reported once if it cannot be read, and is read again later', async () => {
      const tab = await reopen(node, disk);
      let failures = 0;
      tab.storage.beforeCall = (kind) => kind === 'read' && failures++ < 2 && breakDown();
      await leave(node, disk, (closing) => void append(closing, 'list', 0));
      await until(() => valueOf(other, 'list'));
      assert.deepEqual(codesOf(tab), ['UNAVAILABLE']);
    });

    for (const prefix of ['tab', 'revision', 'index', 'value', 'unsent']) {
      it(`goes on if an entry "${prefix}" is damaged`, async () => {
        await other.records.set('list', []);
        await visit(node, disk, ['list']);
        for (const [item, bytes] of [Uint8Array.of(0x95, 1), Uint8Array.of(0xc0), undefined].entries()) {
          await leave(node, disk, (tab) => void append(tab, 'list', item));
          for (const key of disk.keys(prefix)) void (bytes ? disk.entries.set(key, bytes) : disk.entries.delete(key));
          const tab = await reopen(node, disk);
          await open(tab, 'list');
          await tab.stored();
          await tab.close();
          assert.deepEqual([(await valueOf(other, 'list')).length, tab.errors], [item + 1, []]);
        }
      });
    }

    it('keeps a write that can be neither marked nor deleted, and the client does not send it', async () => {
      await visit(node, disk, []);
      const tab = await openTab(node, disk, { isOffline: true });
      const write = append(tab, 'list', 'stored');
      await tab.stored();
      tab.storage.beforeCall = (kind) => kind === 'write' && breakDown();
      tab.proxy.restore();
      await assert.rejects(write, { code: 'OUTCOME_UNKNOWN', message: /stays in the offline store/ });
      await append(tab, 'other', 'from memory');
      assert.deepEqual([await valueOf(other, 'list'), codesOf(tab)], [undefined, ['UNAVAILABLE']]);
      await tab.close();
      await reopen(node, disk);
      assert.deepEqual(await valueOf(other, 'list'), ['stored']);
    });

    it('is given up if it does not answer @slow', async function () {
      this.timeout(30_000);
      const tab = await reopen(node, disk);
      tab.storage.freeze();
      await until(() => tab.errors.length, 20_000);
      assert.equal(await append(tab, 'list', 0), 1);
      await assert.rejects(tab.stored(), { code: 'UNAVAILABLE', message: /did not answer/ });
    });

    it('is reported when site data is cleared, and the pending writes are sent from memory', async () => {
      const tab = await openTab(node, disk, { isOffline: true });
      const write = append(tab, 'list', 0);
      await tab.stored();
      disk.entries.clear();
      await assert.rejects(tab.stored(), { code: 'UNAVAILABLE', message: /cleared/ });
      await goOnline(tab);
      assert.deepEqual([await write, codesOf(tab), disk.entries.size], [1, ['UNAVAILABLE'], 0]);
    });

    it('keeps its writes when a later release changes its format, and an old tab finishes its own', async () => {
      await visit(node, disk, []);
      await leave(node, disk, (tab) => void append(tab, 'list', 'closed'));
      const old = await openTab(node, disk, { isOffline: true });
      const write = append(old, 'list', 'running');
      await old.stored();
      const [, ...rest] = decodeValue(disk.entries.get('meta\n'));
      disk.entries.set('meta\n', new Uint8Array(encodeValue([2, ...rest])));

      const late = await openTab(node, disk);
      await assert.rejects(late.stored(), { message: /later release/ });
      await open(late, 'list');
      assert.deepEqual([disk.keys('write').length, disk.keys('index')], [2, []]);
      await goOnline(old);
      await write;
      await assert.rejects(old.stored(), { message: /later release/ });
      assert.deepEqual([await valueOf(other, 'list'), disk.keys('write').length], [['running'], 1]);
    });
  });

  it('works on the file storage of the manual, which has no locks', async () => {
    const source = codeBlocks('docs/offline.md', 'js').find((code) => code.includes('fileStorage'));
    const { fileStorage } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
    const path = join(temporaryFolder(), 'store');
    node = await startNode();
    const first = await openTab(node, disk, { isOffline: true, offline: fileStorage(path) });
    void append(first, 'list', 0);
    await first.close();
    const second = await reopen(node, disk, { offline: fileStorage(path) });
    assert.deepEqual([await valueOf(second, 'list'), second.errors], [[0], []]);
    await second.close();
  });

  it('is emptied of its writes although it is too full to note its owner', async () => {
    node = await startNode({ auth: ({ token }) => ({ id: token }) });
    await leave(node, disk, (tab) => void append(tab, 'list', 0), ada);
    disk.quota = disk.bytes;
    assert.deepEqual(await valueOf(await reopen(node, disk, ada), 'list'), [0]);
  });
});
