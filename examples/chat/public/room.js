import { $, element } from './dom.js';
import { showMessages } from './messages.js';
import { outboxOf, send } from './outbox.js';

/** Shows a room, and returns a function that leaves it. */
export function enterRoom(client, room) {
  const name = `chat/${room}`;
  const messages = showMessages(client, name);
  const members = showMembers(client, name);
  const membership = client.presence.join(name, { isTyping: false });
  const handles = [messages, members, membership];

  $('outbox').replaceChildren(outboxOf(name));
  $('notice').textContent = '';
  $('compose').hidden = false;
  for (const handle of handles) {
    // A handle that the node refuses or ends is closed with an error. One that this page closes has none.
    handle.on('status', (status) => {
      if (status !== 'closed' || !handle.error) return;
      const isDenied = handle.error.code === 'DENIED' && client.status !== 'closed';
      $('notice').textContent = isDenied ? `You may not enter the room “${room}”.` : handle.error.message;
      $('compose').hidden = true;
    });
    handle.ready.catch(() => {});
  }

  const input = $('compose').elements.text;
  let sentIsTyping = false;
  const sendTyping = () => {
    const isTyping = input.value !== '';
    if (isTyping === sentIsTyping || membership.status !== 'live') return;
    sentIsTyping = isTyping;
    membership.update({ isTyping }).catch(() => (sentIsTyping = undefined));
  };
  membership.on('status', sendTyping);
  input.oninput = sendTyping;
  $('compose').onsubmit = (event) => {
    event.preventDefault();
    if (input.value.trim() !== '') send(client, name, input.value);
    input.value = '';
    sendTyping();
    $('log').scrollTop = $('log').scrollHeight;
  };

  return () => handles.forEach((handle) => handle.close());
}

function showMembers(client, name) {
  const rows = new Map();
  $('members').replaceChildren();
  return client.presence.subscribe(name, ({ type, id, meta }) => {
    if (type === 'join') rows.set(id, $('members').appendChild(element('li', element('bdi', id))));
    rows.get(id).classList.toggle('typing', meta?.isTyping === true);
    if (type !== 'leave') return;
    rows.get(id).remove();
    rows.delete(id);
  });
}
