// Zero's query engine alone, in this process: no store, no sockets and no encoding. Its arguments are the number of
// orders and the kind of windows. It prints one line of JSON.
import { isDeepStrictEqual } from 'node:util';
import { below, expectedPrices, LIMIT, nextChange, nextOrder, WINDOW_KINDS, WINDOWS } from '../clients/query-orders.ts';
import type { Order, WindowKind, WindowSpec } from '../clients/query-orders.ts';

const WARM_UP_MS = 1000;
const MEASURE_MS = 2000;
/** The views tell their listeners after this many writes, as a node's windows may sum up many. */
const WRITES_PER_FLUSH = 100;

type ZeroRow = Order & { readonly id: number };

interface Source {
  pushAdds(rows: ZeroRow[]): void;
  push(change: unknown): Iterable<unknown>;
}

interface View {
  readonly data: readonly ZeroRow[];
  flush(): void;
}

/** The package does not export its engine, and its types are there only once it is installed. */
function load<Module>(path: string): Promise<Module> {
  const folder = new URL('../../../probes/zero/node_modules/@rocicorp/zero/out/zql/src/', import.meta.url);
  return import(new URL(path, folder).href) as Promise<Module>;
}

const { MemorySource } = await load<{ MemorySource: new (...args: unknown[]) => Source }>('ivm/memory-source.js');
const { MemoryStorage } = await load<{ MemoryStorage: new () => unknown }>('ivm/memory-storage.js');
const { ArrayView } = await load<{ ArrayView: new (...args: unknown[]) => View }>('ivm/array-view.js');
const { buildPipeline } = await load<{ buildPipeline: (...args: unknown[]) => unknown }>('builder/builder.js');
const { makeSourceChangeEdit } = await load<{ makeSourceChangeEdit: (row: ZeroRow, old: ZeroRow) => unknown }>(
  'ivm/source.js',
);

const orders = Array.from({ length: Number(process.argv[2]) }, (_, id): ZeroRow => ({ id, ...nextOrder(id) }));
const columns = Object.fromEntries(Object.entries(orders[0]!).map(([name, value]) => [name, { type: typeof value }]));
const source = new MemorySource('orders', columns, ['id']);
source.pushAdds([...orders]);

const same = (input: unknown): unknown => input;
const delegate = {
  getSource: () => source,
  createStorage: () => new MemoryStorage(),
  decorateInput: same,
  decorateFilterInput: same,
  decorateSourceInput: same,
  addEdge() {},
};

function conditionOf({ desk, minSize, maxPrice }: WindowSpec): object {
  const [name, op, value] =
    desk === undefined
      ? minSize === undefined
        ? ['price', '<=', maxPrice]
        : ['size', '>=', minSize]
      : ['desk', '=', desk];
  return { type: 'simple', left: { type: 'column', name }, op, right: { type: 'literal', value } };
}

const specs = Array.from({ length: WINDOWS }, (_, index) => WINDOW_KINDS[process.argv[3] as WindowKind](index));
const views = specs.map((spec, index) => {
  const ast = { table: 'orders', where: conditionOf(spec), orderBy: [['price', 'desc']], limit: LIMIT };
  return new ArrayView(buildPipeline(ast, delegate, `${index}`), { singular: false, relationships: {} }, true, same);
});

/** Returns how many writes it has made. */
function writeFor(ms: number): number {
  let writes = 0;
  for (const until = performance.now() + ms; performance.now() < until; writes += WRITES_PER_FLUSH) {
    for (let left = WRITES_PER_FLUSH; left > 0; left--) {
      const id = below(orders.length);
      const old = orders[id]!;
      Array.from(source.push(makeSourceChangeEdit((orders[id] = { ...old, ...nextChange() }), old)));
    }
    for (const view of views) view.flush();
  }
  return writes;
}

writeFor(WARM_UP_MS);
const [before, began] = [process.cpuUsage(), performance.now()];
const writes = writeFor(MEASURE_MS);
const { user, system } = process.cpuUsage(before);
const ms = performance.now() - began;
const expected = expectedPrices(orders, specs);
const pricesOf = ({ data }: View) => data.map(({ price }) => price);
const lost = views.filter((view, index) => !isDeepStrictEqual(pricesOf(view), expected[index])).length;
console.log(JSON.stringify({ ms, cpuMs: (user + system) / 1000, lost, writes }));
