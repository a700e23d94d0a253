import assert from 'node:assert/strict';
import { byName, outcomeOf } from '../access/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { until } from '../support/wait.js';

const RUN = '$admin/runs/1';

describe("the records of the dashboard's runs", () => {
  it("are stored for admins only, and stay out of users' lists, queries, feeds and exports", async () => {
    const data = temporaryFolder();
    const options = {
      data,
      auth: byName,
      admin: ({ user }) => user.id === 'root',
      topics: [{ match: '**', changes: {} }],
    };
    const first = await startNode(options);
    for (const name of [RUN, 'doc']) await first.client().records.set(name, { id: 1 });
    await first.close();

    const node = await startNode(options);
    const [admin, user] = await Promise.all(['root', 'ada'].map((token) => connect(node, { token })));
    assert.deepEqual((await admin.records.get(RUN)).value, { id: 1 });
    const attempts = [
      user.records.get(RUN),
      user.records.set(RUN, 1),
      user.records.find('$admin/runs/*', {}),
      user.records.changes('$admin/runs/*', () => {}).ready,
    ];
    assert.deepEqual(await Promise.all(attempts.map(outcomeOf)), ['DENIED', 'DENIED', 'DENIED', 'DENIED']);

    for (const { records } of [admin, user]) {
      const [fed, found] = [[], []];
      records.changes('**', ({ name }) => void fed.push(name), { from: 'start' });
      records.query('**', { where: { id: 1 } }).subscribe((rows) => found.push(...rows.map(({ name }) => name)));
      await until(() => fed.includes('doc') && found.includes('doc'));
      assert.deepEqual([fed, found, await records.list('**')], [['doc'], ['doc'], ['doc']]);
    }

    await Promise.all([admin.close(), user.close()]);
    await node.close();
    const { stdout } = await runCli(['export', '--data', data]);
    assert.deepEqual(stdout.match(/"name":"[^"]*"/g), ['"name":"doc"']);
  });
});
