// uWebSockets.js with its stock `publish`. The messages are described in load/dialects/uwebsockets.h.
import { listen, loadUWebSockets, MAX_BACKPRESSURE } from './packages.ts';

const PLUS = 0x2b;
const SPACE = 0x20;

// It has no wildcards. An application would publish to one shared topic instead, and so does this.
let sharedTopic: string | undefined;

const app = loadUWebSockets().App();
app.ws('/', {
  compression: 0,
  maxBackpressure: MAX_BACKPRESSURE,
  maxPayloadLength: 2 ** 20,
  message(socket, message) {
    const bytes = new Uint8Array(message);
    if (bytes[0] !== PLUS) {
      app.publish(sharedTopic ?? bytes.subarray(0, bytes.indexOf(SPACE)), message, true);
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
