import { $, element } from './dom.js';

const PAGE = 50;
/** While the reader is at the end, older lines are dropped. Scrolling back fetches them again. */
const MOST_LINES = 500;
/** How close to either end of the log counts as being there, in pixels. */
const NEAR = 60;

const [log, list, earlier] = [$('log'), $('messages'), $('earlier')];
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'short' });

// When a phone's keyboard or a banner makes the log shorter, its last line stays in view.
let logHeight = 0;
new ResizeObserver(() => {
  log.scrollTop += Math.max(0, logHeight - log.clientHeight);
  logHeight = log.clientHeight;
}).observe(log);

function lineOf({ data, sender, time, position }) {
  const when = element('time', clock.format(time));
  when.title = new Date(time).toLocaleString();
  const line = element('li', element('b', element('bdi', sender)), element('bdi', data), when);
  line.dataset.position = position;
  return line;
}

function append(line) {
  const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR;
  list.append(line);
  if (!isAtEnd) return;
  while (list.children.length > MOST_LINES) {
    list.firstChild.remove();
    earlier.hidden = false;
  }
  log.scrollTop = log.scrollHeight;
}

/** Shows a room's last messages and each new one, and earlier ones when the reader scrolls up. Returns the handle. */
export function showMessages(client, name) {
  list.replaceChildren();
  earlier.hidden = true;
  earlier.disabled = false;
  earlier.textContent = 'Earlier messages';

  // After a break the subscription gets what it missed from the history, so `onGap` is rare.
  const subscription = client.events.subscribe(name, (data, info) => append(lineOf({ data, ...info })), {
    replay: PAGE,
    onGap: () => append(element('li', element('em', 'Some messages may have been missed.'))),
  });
  subscription.ready.then(
    () => {
      earlier.hidden = list.children.length < PAGE;
      log.scrollTop = log.scrollHeight;
    },
    () => {},
  );

  async function loadEarlier() {
    if (earlier.hidden || earlier.disabled) return;
    const first = list.querySelector('[data-position]');
    earlier.disabled = true;
    const page = await client.events.history(name, { before: first.dataset.position, limit: PAGE }).catch(() => null);
    if (subscription.status === 'closed') return;
    earlier.disabled = false;
    earlier.textContent = page ? 'Earlier messages' : 'Earlier messages could not be loaded. Try again';
    // The first line may have been dropped meanwhile, and the page would then leave a hole.
    if (!page || !first.isConnected) return;
    const fromEnd = log.scrollHeight - log.scrollTop;
    list.prepend(...page.map(lineOf));
    earlier.hidden = page.length < PAGE;
    log.scrollTop = log.scrollHeight - fromEnd;
  }
  earlier.onclick = loadEarlier;
  log.onscroll = () => log.scrollTop < NEAR && loadEarlier();

  return subscription;
}
