import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { needsThirdParty, requireThirdParty } from './third-party.js';

describe("a client in Vue's reactive state", () => {
  needsThirdParty();

  it('works, as do its features and handles, and takes reactive values', async () => {
    const { reactive, ref } = requireThirdParty('@vue/reactivity');
    const client = ref(await connect(await startNode()));
    const { events, records, rpc, presence } = client.value;
    const state = reactive({ events, records, rpc, presence });
    state.record = state.records.open('doc');
    state.handles = [
      state.events.subscribe('a', () => {}),
      state.records.watch('*', () => {}),
      state.presence.join('room'),
      state.rpc.provide('a', (_data, context) => reactive(context).signal.aborted),
    ];
    await Promise.all(state.handles.map((handle) => handle.ready));

    await state.record.set(reactive({ list: [1], map: new Map([['a', { b: 1 }]]), set: new Set([2]) }));
    assert.deepEqual(state.record.value, { list: [1], map: { a: { b: 1 } }, set: [2] });
    assert.equal(await state.rpc.call('a'), false);
    for (const handle of state.handles) handle.close();
    await client.value.flush();
  });
});
