import assert from 'node:assert/strict';
import { collect, connect, dial, startNode } from '../support/nodes.js';
import { runScript, stopProcesses } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';

describe('closing a client', () => {
  let proxy;

  beforeEach(async () => {
    proxy = await startProxy(await startNode());
  });
  afterEach(stopProcesses);

  it('closes its handles, and refuses all that follows', async () => {
    const client = await connect(proxy);
    const { handle } = await collect(client, 'a');
    await Promise.all([client.close(), client.close()]);
    assert.deepEqual([handle.status, client.statuses, client.errors], ['closed', ['open', 'closed'], []]);
    await assert.rejects(client.flush(), { code: 'CLOSED' });
    await assert.rejects(collect(client, 'a'), { code: 'CLOSED' });
    client.events.emit('a', 1);
    assert.equal(client.errors[0].code, 'CLOSED');
  });

  it('rejects ready while it is still connecting', async () => {
    proxy.stall();
    const client = dial(proxy);
    await until(() => proxy.accepted === 1);
    await client.close();
    await assert.rejects(client.ready, { code: 'CLOSED' });
    assert.deepEqual([client.statuses, client.errors], [['closed'], []]);
  });

  it('says so when what was queued could not be sent', async () => {
    proxy.refuse();
    const client = dial(proxy);
    client.events.emit('a', 1);
    const refused = assert.rejects(client.events.emit('a', 2, { confirm: true }), { code: 'CLOSED' });
    await client.close();
    await refused;
    assert.deepEqual(
      client.errors.map(({ code }) => code),
      ['OUTCOME_UNKNOWN'],
    );
  });

  it('lets a request that is under way finish', async () => {
    const client = await connect(proxy);
    const confirmed = client.events.emit('a', 1, { confirm: true });
    await client.close();
    assert.equal(await confirmed, undefined);
  });

  it('ends although the node never answers the goodbye', async () => {
    const client = await connect(proxy);
    proxy.silence();
    await client.close();
    assert.equal(client.status, 'closed');
  });

  it('ends although a listener replaces each handle that closes', async () => {
    const client = await connect(proxy);
    const handles = [];
    const subscribe = () => {
      handles.push(client.events.subscribe('a', () => {}));
      handles.at(-1).on('status', (status) => status === 'closed' && handles.length < 100 && subscribe());
    };
    subscribe();
    await client.close();
    assert.ok(handles.length <= 3, `${handles.length} handles were opened`);
    assert.ok(handles.every(({ status }) => status === 'closed'));
  });

  it('from a status listener is final', async () => {
    const client = await connect(proxy);
    client.on('status', (status) => status === 'reconnecting' && client.close());
    proxy.cut();
    await until(() => client.status === 'closed');
    assert.deepEqual(client.statuses, ['open', 'reconnecting', 'closed']);
  });

  it('from a listener that runs while it logs in is final', async () => {
    const client = dial(proxy);
    const handle = client.events.subscribe('x'.repeat(2_000_000), () => {});
    handle.on('status', () => client.close());
    await assert.rejects(handle.ready, { code: 'LIMIT_EXCEEDED' });
    await client.close();
    assert.deepEqual([client.status, client.statuses], ['closed', ['closed']]);
  });

  it('leaves nothing that keeps a process alive, whatever state it was in', async () => {
    const script = `
      import { createClient } from 'millrace/client';
      await createClient('${proxy.url}').close();
      const client = createClient('${proxy.url}');
      client.events.subscribe('a', () => {});
      await client.events.emit('a', 1, { confirm: true });
      await client.close();
      console.log(process.getActiveResourcesInfo().includes('Timeout'));`;
    const { code, stdout, stderr } = await runScript(script);
    assert.deepEqual({ code, stdout, stderr }, { code: 0, stdout: 'false\n', stderr: '' });
  });
});
