import { connect } from '../support/nodes.js';

/** Provides `name` from a client of its own. */
export async function provide(target, name, handler, options) {
  const client = await connect(target, options);
  const handle = client.rpc.provide(name, handler);
  await handle.ready;
  return { client, handle };
}

/** A provider that leaves its answers to the test: `calls` fills with `{ data, context, resolve }`. */
export async function provideHeld(target, name, options) {
  const calls = [];
  const hold = (data, context) => new Promise((resolve) => calls.push({ data, context, resolve }));
  return { calls, ...(await provide(target, name, hold, options)) };
}
