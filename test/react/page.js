// Runs in the browser, where tests drive it through `harness`.
import { createClient } from 'millrace/client';
import { startTransition } from 'react';
import { flushSync } from 'react-dom';
import { createRoot, hydrateRoot } from 'react-dom/client';
import { journal, records, tree } from './components.js';

const container = document.getElementById('root');
const handles = [];
let [root, client] = [undefined, null];
const gate = Promise.withResolvers();

const treeOf = (readers) => {
  for (const props of Object.values(readers)) if (props.suspends) props.suspendsOn = gate.promise;
  return tree(client, readers);
};

/** Notes each handle that `method` gives out. */
function observe(feature, method) {
  const original = feature[method].bind(feature);
  feature[method] = (name, ...rest) => {
    const handle = original(name, ...rest);
    handles.push({ name: `${method} ${name}`, handle });
    return handle;
  };
}

window.harness = {
  journal,
  records,
  errors: [],
  async connect(url) {
    client = createClient(url);
    client.on('error', (error) => window.harness.errors.push(error.code));
    observe(client.records, 'open');
    observe(client.records, 'query');
    observe(client.events, 'subscribe');
    observe(client.presence, 'subscribe');
    observe(client.presence, 'join');
    await client.ready;
  },
  flush: () => client.flush(),
  handles: () => handles.map(({ name, handle }) => `${name}: ${handle.status}`),
  render: (readers) => flushSync(() => (root ??= createRoot(container)).render(treeOf(readers))),
  transition: (readers) => startTransition(() => root.render(treeOf(readers))),
  resume: () => ((gate.promise.isSettled = true), gate.resolve()),
  hydrate(html, readers) {
    container.innerHTML = html;
    root = hydrateRoot(container, treeOf(readers));
  },
};
