import { createClient } from '/live/client.js';
import { $, element } from './dom.js';
import { enterRoom } from './room.js';

const UNREACHABLE = 'The server cannot be reached. Try again in a moment.';

async function fetchToken(name) {
  const response = await fetch(`/token?${new URLSearchParams({ name })}`, { method: 'POST' }).catch(() => undefined);
  if (response?.ok) return response.text();
  throw new Error(response?.status === 400 ? await response.text() : UNREACHABLE);
}

async function logIn(name) {
  // Fetches one token first, so that a refused name shows an error at once. The client would only keep retrying.
  await fetchToken(name);
  // The client calls the token function again before each token expires, and after each reconnect.
  const client = createClient(`${location.origin}/live`, { token: () => fetchToken(name) });
  const rooms = await client.rpc.call('rooms/list', null, { timeout: 10_000 }).catch((error) => {
    void client.close();
    throw error.code === 'TIMEOUT' ? new Error(UNREACHABLE) : error;
  });

  // The banner shows a state and not an event, so it goes when its cause does.
  client.on('status', (status) => {
    const texts = { open: '', reconnecting: 'Reconnecting…', closed: client.error?.message ?? '' };
    $('status').textContent = texts[status];
  });
  $('logout').onclick = async () => {
    sessionStorage.removeItem('name');
    await client.close();
    location.reload();
  };
  sessionStorage.setItem('name', name);
  $('user').textContent = client.user.id;
  $('login').hidden = true;
  $('chat').hidden = false;
  showRooms(client, rooms);
}

function showRooms(client, rooms) {
  let leaveRoom;
  const buttons = rooms.map(({ room, isLocked }) => {
    const button = element('button', room);
    button.classList.toggle('locked', isLocked);
    button.onclick = () => {
      for (const other of buttons) other.ariaCurrent = String(other === button);
      leaveRoom?.();
      leaveRoom = enterRoom(client, room);
    };
    return button;
  });
  $('rooms').replaceChildren(...buttons);
  buttons[0].click();
}

async function tryLogIn(name) {
  // A form with a disabled button cannot be submitted, so a double click makes only one client.
  const button = $('login').querySelector('button');
  button.disabled = true;
  $('error').textContent = '';
  await logIn(name).catch((error) => {
    $('error').textContent = error.message;
    button.disabled = false;
  });
}

$('login').oninput = () => ($('error').textContent = '');
$('login').onsubmit = (event) => {
  event.preventDefault();
  void tryLogIn(event.target.elements.name.value);
};
if (sessionStorage.getItem('name')) void tryLogIn(sessionStorage.getItem('name'));
