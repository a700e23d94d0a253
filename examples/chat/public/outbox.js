import { element } from './dom.js';

/** By room: the list of the messages that the node has not stored yet. It lasts while another room is shown. */
const outboxes = new Map();

export function outboxOf(name) {
  if (!outboxes.has(name)) outboxes.set(name, element('ol'));
  return outboxes.get(name);
}

/** Shows the message as unsent until the node has stored it. From then on the subscription shows it. */
export function send(client, name, text) {
  const state = element('small');
  const line = outboxOf(name).appendChild(element('li', element('bdi', text), state));
  // The client sends a confirmed emit again after a reconnect. With the id, a retry by the user is stored once too.
  const id = crypto.getRandomValues(new Uint32Array(4)).join('-');

  async function attempt() {
    state.replaceChildren('Sending…');
    try {
      await client.events.emit(name, text, { confirm: true, id });
      line.remove();
    } catch (error) {
      const isOffline = ['TIMEOUT', 'OUTCOME_UNKNOWN'].includes(error.code);
      const retry = element('button', 'Try again');
      retry.onclick = attempt;
      state.replaceChildren(
        isOffline ? 'Not confirmed: there was no connection. ' : `Not sent: ${error.message} `,
        retry,
      );
      line.scrollIntoView({ block: 'nearest' });
    }
  }
  void attempt();
}

// Has the browser ask before a reload discards unsent messages.
addEventListener('beforeunload', (event) => {
  if ([...outboxes.values()].some((outbox) => outbox.children.length > 0)) event.preventDefault();
});
