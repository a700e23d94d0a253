// uWebSockets.js with its stock `publish`. The messages are described in load/dialects/uwebsockets.h.
import { listen, loadUWebSockets, MAX_BACKPRESSURE } from './packages.ts';

const PLUS = 0x2b;
const SPACE = 0x20;

// It has no wildcards. An application would publish to one shared topic instead, and so does this.
let sharedTopic: string | undefined;

const app = loadUWebSockets().App();

// Inside a handler the publisher's socket holds the one cork buffer, and each delivery would be a write of its own.
const waiting: Buffer[] = [];
function publishWaiting(): void {
  for (const event of waiting.splice(0))
    app.publish(sharedTopic ?? event.subarray(0, event.indexOf(SPACE)), event, true);
}

app.ws('/', {
  compression: 0,
  maxBackpressure: MAX_BACKPRESSURE,
  maxPayloadLength: 2 ** 20,
  message(socket, message) {
    const bytes = new Uint8Array(message);
    if (bytes[0] !== PLUS) {
      // The message is only lent, so it is copied.
      if (waiting.push(Buffer.from(bytes)) === 1) setImmediate(publishWaiting);
      return;
    }
    for (const name of Buffer.from(message, 1).toString().split(' ')) {
      if (name.endsWith('*')) sharedTopic = name;
      socket.subscribe(name);
    }
    socket.send('+\n', true);
  },
});
listen(app);
