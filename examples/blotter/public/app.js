import { createClient } from '/client.js';
import { element, Grid } from './grid.js';

const user = new URLSearchParams(location.search).get('user') ?? 'risk';
const client = createClient(location.origin.replace(/^http/, 'ws'), { token: user });
const byId = (id) => document.getElementById(id);

const whole = new Intl.NumberFormat('en').format;
const clock = new Intl.DateTimeFormat('en', { timeStyle: 'medium', hourCycle: 'h23' }).format;
const numberOf = (name) => name.split('/')[1];
const isOpen = ({ status }) => status === 'new' || status === 'partial';

// The grid is one query. The node sorts and filters, and sends only the rows near the viewport.
const orders = client.records.query('orders/*', { orderBy: [['size', 'desc']], limit: 0 });

const grid = new Grid(byId('grid'), {
  columns: [
    { title: 'Order', text: ({ name }) => numberOf(name) },
    { title: 'Desk', path: 'desk' },
    { title: 'Symbol', path: 'symbol' },
    { title: 'Trader', path: 'trader' },
    { title: 'Side', path: 'side' },
    { title: 'Size', path: 'size', format: whole },
    { title: 'Filled', path: 'filled', format: whole, share: ({ filled, size }) => filled / size },
    { title: 'Price', path: 'price', format: (price) => price.toPrecision(6) },
    { title: 'Status', path: 'status' },
    { title: 'Updated', path: 'time', format: clock },
  ],
  action: { title: 'Cancel', isOffered: isOpen, run: (row) => cancel(row).catch(showProblem) },
  orderBy: orders.query.orderBy,
  onViewChanged: update,
});

orders.subscribe((rows) => {
  const { query, count } = orders;
  grid.show(rows, query.offset ?? 0, count);
  byId('count').textContent = whole(count);
  byId('held').textContent = rows.length;
  const options = Object.entries(query).map(([option, value]) => `  ${option}: ${JSON.stringify(value)},\n`);
  byId('query').textContent = `records.query('orders/*', {\n${options.join('')}})`;
});

function update(changes) {
  orders.update(changes).catch(showProblem);
}

byId('filters').addEventListener('submit', (event) => event.preventDefault());
byId('filters').addEventListener('input', ({ currentTarget }) => {
  const { symbol, side, status, size } = Object.fromEntries(new FormData(currentTarget));
  const where = {
    ...(symbol.trim() && { symbol: { $prefix: symbol.trim().toUpperCase() } }),
    ...(side && { side }),
    ...(status && { status }),
    ...(size && { size: { $gte: Number(size) } }),
  };
  update({ where });
  grid.scrollToTop();
});

/** The order's status and the note of who cancelled it are stored together, or not at all. */
async function cancel({ name, version, value: { desk, symbol, size } }) {
  await client.transaction((tx) => {
    // The order must still be as the user saw it.
    tx.patch(name, [{ op: 'set', path: 'status', value: 'cancelled' }], { ifVersion: version });
    tx.set(`cancellations/${numberOf(name)}`, { desk, symbol, size, by: client.user.id, time: Date.now() });
  });
  byId('problem').textContent = '';
}

function showProblem({ code, message }) {
  byId('problem').textContent = code === 'CONFLICT' ? 'The order changed before it could be cancelled.' : message;
}

// A query with no rows is a live count.
for (const status of ['new', 'partial', 'filled', 'cancelled']) {
  const total = client.records.query('orders/*', { where: { status }, limit: 0, everyMs: 250 });
  const figure = element('dd', '–');
  byId('totals').append(element('dt', status, { value: status }), figure);
  total.subscribe(() => (figure.textContent = whole(total.count)));
}

client.records.query('cancellations/*', { orderBy: [['time', 'desc']], limit: 5 }).subscribe((rows) => {
  const items = rows.map(({ name, value }) => element('li', `${numberOf(name)} ${value.symbol} by ${value.by}`));
  byId('cancellations').replaceChildren(...items);
});

client.records.open('feed').subscribe((feed) => (byId('rate').textContent = whole(feed?.perSecond ?? 0)));

const STATUS_TEXTS = { live: 'Live', stale: 'Stale', closed: 'Closed' };
orders.on('status', (status) => {
  document.body.dataset.status = status;
  byId('status').textContent = STATUS_TEXTS[status];
});
client.on('error', showProblem);
for (const link of document.querySelectorAll('nav a'))
  link.ariaCurrent = link.search === `?user=${user}` ? 'page' : null;
