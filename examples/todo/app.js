// The whole list is one record: { order: [id], tasks: { [id]: { text, isDone } } }. Every edit is a patch, which applies to
// whatever the list has become, so tabs never overwrite each other.
import { createClient } from '/client.js';

// With `auth`, the store's name would include the user's id.
const client = createClient(location.origin, { offline: 'todo' });
const list = client.records.open('todo/list');

const find = (selector) => document.querySelector(selector);
const rows = new Map();
/** Set from an edit until the offline store has it. */
let unstoredEdit;

function add(text) {
  const id = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  save([
    { op: 'set', path: ['tasks', id], value: { text, isDone: false } },
    { op: 'insert', path: 'order', item: id },
  ]);
}

function change(id, field, value) {
  save([
    // Without the test, this would bring back part of a task that another tab has removed.
    { op: 'test', path: ['tasks', id], exists: true },
    { op: 'set', path: ['tasks', id, field], value },
  ]);
}

function remove(id, conditions = []) {
  save([...conditions, { op: 'remove', path: ['tasks', id] }, { op: 'pull', path: 'order', item: id }]);
}

function clearDone() {
  const { order = [], tasks } = list.value ?? {};
  for (const id of order.filter((each) => tasks[each].isDone)) {
    // Another tab may untick the task before this arrives. One patch for each task lets the others go all the same.
    remove(id, [{ op: 'test', path: ['tasks', id, 'isDone'], value: true }]);
  }
}

function save(operations) {
  find('#problem').textContent = '';
  // Nobody awaits the write, so a failure goes to the 'error' listener, like that of a write from before a reload.
  void list.patch(operations);
  const edit = (unstoredEdit = {});
  client.stored().then(
    () => unstoredEdit === edit && (unstoredEdit = undefined),
    () => {},
  );
}

function showProblem(error) {
  const conflict = 'Someone changed or removed a task first, so an edit of yours was undone.';
  find('#problem').textContent = error.code === 'CONFLICT' ? conflict : error.message;
}

function showStatus() {
  if (list.status === 'loading' && !client.error) return;
  const isLive = list.status === 'live';
  const unsaved = client.pendingWrites;
  const offline = unsaved > 0 ? `Offline, ${unsaved} to save` : 'Offline';
  find('#status').textContent = isLive ? (unsaved > 0 ? 'Saving' : 'Saved') : offline;
  find('#status').classList.toggle('live', isLive);
}

function makeRow(id) {
  const row = find('#task').content.firstElementChild.cloneNode(true);
  const [done, text, button] = row.children;
  done.addEventListener('change', () => change(id, 'isDone', done.checked));
  text.addEventListener('change', () => rows.has(id) && change(id, 'text', text.value));
  text.addEventListener('blur', () => rows.has(id) && (text.value = text.defaultValue));
  // The second click of a double click lands on the task that has moved up.
  button.addEventListener('click', (event) => event.detail < 2 && remove(id));
  rows.set(id, row);
  return row;
}

const isBeingEdited = (input) => input === document.activeElement && input.value !== input.defaultValue;

function render({ order = [], tasks = {} } = {}) {
  for (const [id, row] of rows) {
    if (tasks[id]) continue;
    // What was being typed into a task that someone else has removed is offered as a new one.
    if (isBeingEdited(row.children[1])) find('#add input').value ||= row.children[1].value;
    rows.delete(id);
    row.remove();
  }
  for (const [index, id] of order.entries()) {
    const row = rows.get(id) ?? makeRow(id);
    const [done, text] = row.children;
    done.checked = tasks[id].isDone;
    if (!isBeingEdited(text) && text.value !== tasks[id].text) text.value = tasks[id].text;
    text.defaultValue = tasks[id].text;
    const { children } = find('#tasks');
    // Moving a row would take the focus from it, so the rows in its way move instead.
    if (row.contains(document.activeElement)) while (children[index] !== row) row.after(children[index]);
    else if (children[index] !== row) find('#tasks').insertBefore(row, children[index] ?? null);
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
find('#clear').addEventListener('click', clearDone);
addEventListener('beforeunload', (event) => unstoredEdit && client.pendingWrites > 0 && event.preventDefault());

list.subscribe(render);
list.on('status', showStatus);
client.on('pending', showStatus);
client.on('error', showProblem);

// The offline store keeps the list, and this keeps the page.
void navigator.serviceWorker?.register('/service-worker.js');
