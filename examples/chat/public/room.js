const MOST_MESSAGES = 500;

const messages = document.getElementById('messages');
const members = document.getElementById('members');
const compose = document.getElementById('compose');

/** Strings among the children become text, never markup. */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function addLine(...children) {
  messages.append(element('li', ...children));
  if (messages.children.length > MOST_MESSAGES) messages.firstChild.remove();
  messages.lastChild.scrollIntoView();
}

/** Shows a room's messages and members, and returns a function that leaves it. */
export function enterRoom(client, room) {
  const name = `chat/${room}`;
  const rows = new Map();
  messages.replaceChildren();
  members.replaceChildren();

  const seat = client.presence.join(name, { isTyping: false });
  const handles = [
    seat,
    client.events.subscribe(name, (text, { sender }) => addLine(element('b', sender), String(text)), {
      onGap: () => addLine(element('em', 'Some messages may have been missed.')),
    }),
    client.presence.subscribe(name, ({ type, id, meta }) => {
      if (type === 'join') rows.set(id, members.appendChild(element('li', id)));
      rows.get(id).classList.toggle('typing', meta?.isTyping === true);
      if (type !== 'leave') return;
      rows.get(id).remove();
      rows.delete(id);
    }),
  ];

  const input = compose.elements.text;
  let wasTyping = false;
  input.oninput = () => {
    const isTyping = input.value !== '';
    if (isTyping !== wasTyping) seat.update({ isTyping });
    wasTyping = isTyping;
  };
  compose.onsubmit = (event) => {
    event.preventDefault();
    client.events.emit(name, input.value);
    input.value = '';
    input.oninput();
  };

  return () => handles.forEach((handle) => handle.close());
}
