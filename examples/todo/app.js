// The whole list is one record: { order: [id], tasks: { [id]: { text, isDone } } }. Every edit is a patch, which applies to
// whatever the list has become, so tabs never overwrite each other.
import { createClient } from '/client.js';

const client = createClient(location.origin);
const list = client.records.open('todo/list');

const find = (selector) => document.querySelector(selector);
const rows = new Map();
let unsaved = 0;

function add(text) {
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  void save([
    { op: 'set', path: ['tasks', id], value: { text, isDone: false } },
    { op: 'insert', path: 'order', item: id },
  ]);
}

function change(id, field, value) {
  void save([
    // Without the test, this would bring back part of a task that another tab has removed.
    { op: 'test', path: ['tasks', id], exists: true },
    { op: 'set', path: ['tasks', id, field], value },
  ]);
}

function remove(ids) {
  void save(
    ids.flatMap((id) => [
      { op: 'remove', path: ['tasks', id] },
      { op: 'pull', path: 'order', item: id },
    ]),
  );
}

async function save(operations) {
  find('#problem').textContent = '';
  unsaved++;
  showStatus();
  try {
    await list.patch(operations);
  } catch (error) {
    find('#problem').textContent = error.code === 'CONFLICT' ? 'Someone has removed that task.' : error.message;
  }
  unsaved--;
  showStatus();
}

function showStatus() {
  const isLive = list.status === 'live';
  const offline = unsaved > 0 ? `Offline, ${unsaved} to save` : 'Offline';
  find('#status').textContent = isLive ? (unsaved > 0 ? 'Saving' : 'Saved') : offline;
  find('#status').classList.toggle('live', isLive);
}

function makeRow(id) {
  const row = find('#task').content.firstElementChild.cloneNode(true);
  const [done, text, button] = row.children;
  done.addEventListener('change', () => change(id, 'isDone', done.checked));
  text.addEventListener('change', () => change(id, 'text', text.value));
  button.addEventListener('click', () => remove([id]));
  rows.set(id, row);
  return row;
}

function render({ order = [], tasks = {} } = {}) {
  for (const [id, row] of rows) {
    if (tasks[id]) continue;
    rows.delete(id);
    row.remove();
  }
  for (const [index, id] of order.entries()) {
    const row = rows.get(id) ?? makeRow(id);
    const [done, text] = row.children;
    done.checked = tasks[id].isDone;
    // An unchanged text is left alone, in case it is being typed over.
    if (text.defaultValue !== tasks[id].text) text.value = text.defaultValue = tasks[id].text;
    const inItsPlace = find('#tasks').children[index];
    if (inItsPlace !== row) find('#tasks').insertBefore(row, inItsPlace ?? null);
  }
  const left = order.filter((id) => !tasks[id].isDone).length;
  find('#left').textContent = `${left} of ${order.length} left`;
  find('#clear').disabled = left === order.length;
}

find('#add').addEventListener('submit', (event) => {
  event.preventDefault();
  const text = event.target.elements.text.value.trim();
  if (text) add(text);
  event.target.reset();
});
find('#clear').addEventListener('click', () => {
  const { order = [], tasks } = list.value ?? {};
  remove(order.filter((id) => tasks[id].isDone));
});
// Pending writes live in this tab's memory.
addEventListener('beforeunload', (event) => unsaved > 0 && event.preventDefault());

list.subscribe(render);
list.on('status', showStatus);
