import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { connect } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';
import { answer } from './reference.js';

export const range = (count) => [...Array(count).keys()];
export const namesOf = ({ rows }) => rows.map(({ name }) => name);
export const resultOf = ({ rows, count }) => ({ rows, count });

/** Resolves with a query that is ready. It keeps each call of its listener in `notices`, and its `statuses`. */
export async function openQuery(client, selector, query) {
  const handle = client.records.query(selector, query);
  const [notices, statuses] = [[], []];
  handle.subscribe((rows, changes) => notices.push({ rows, count: handle.count, query: handle.query, ...changes }));
  handle.on('status', (status) => statuses.push(status));
  await handle.ready;
  return Object.assign(handle, { notices, statuses });
}

/** A client with the `proxy` that it connects through. */
export async function connectThroughProxy(node, options) {
  const proxy = await startProxy(node);
  return Object.assign(await connect(proxy, options), { proxy });
}

/** Waits until `read` gives `expected`, and shows the difference if it never does. */
export async function becomes(read, expected) {
  await until(() => isDeepStrictEqual(read(), expected)).catch(() => assert.deepEqual(read(), expected));
}

/** Writes whole values, and knows what any query of them should show. */
export class Model {
  records = new Map();

  constructor(client) {
    this.client = client;
  }

  set(name, value) {
    this.records.set(name, { name, value, version: (this.records.get(name)?.version ?? 0) + 1 });
    return this.client.records.set(name, value);
  }

  delete(name) {
    this.records.delete(name);
    return this.client.records.delete(name);
  }

  /** Writes `valueOf(n)` to `prefix/n`, for each n below `count`. */
  async fill(prefix, count, valueOf) {
    for (let start = 0; start < count; start += 1000) {
      const numbers = range(Math.min(1000, count - start)).map((n) => start + n);
      await Promise.all(numbers.map((n) => this.set(`${prefix}/${n}`, valueOf(n))));
    }
    return this;
  }

  answer(query) {
    return answer(this.records.values(), query);
  }

  /** Waits until a live query shows what it should. */
  shownBy(handle) {
    return becomes(() => resultOf(handle), this.answer(handle.query));
  }
}

/** The value of one of a node's gauges. The node must have no `auth`. */
export async function gaugeOf(node, name) {
  const response = await fetch(`${node.httpUrl}/metrics`);
  return Number(new RegExp(`^${name} (.*)$`, 'm').exec(await response.text())[1]);
}
