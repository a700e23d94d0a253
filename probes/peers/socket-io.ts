// Socket.IO on uWebSockets.js, where a broadcast to a room is a native publish. A topic is a room.
import { createApp, listen, MAX_BACKPRESSURE, requirePeer, type UwsApp } from './packages.ts';

type Answer = (result: unknown) => void;

interface Socket {
  on(event: 's', subscribe: (names: string[], confirm: () => void) => void): void;
  on(event: 'p', publish: (name: string, payload: string) => void): void;
  on(event: 'provide', provide: (name: string, confirm: () => void) => void): void;
  on(event: 'call', call: (name: string, data: unknown, answer: Answer) => void): void;
  emit(name: string, data: unknown, answer: Answer): void;
  join(rooms: string[]): void;
}

interface Io {
  attachApp(app: UwsApp, options: object): void;
  on(event: 'connection', listener: (socket: Socket) => void): void;
  to(room: string): { emit(name: string, payload: string): void };
}

const { Server } = requirePeer('socket.io') as { Server: new (options: object) => Io };

// It has no wildcards. An application would broadcast to one shared room instead, and so does this.
let sharedRoom: string | undefined;

const app = createApp();
const io = new Server({ transports: ['websocket'], perMessageDeflate: false, serveClient: false });
io.attachApp(app, { maxBackpressure: MAX_BACKPRESSURE });

// Outside the handler, so that deliveries share writes: see uwebsockets.ts.
const waiting: [name: string, payload: string][] = [];
function broadcastWaiting(): void {
  for (const [name, payload] of waiting.splice(0)) io.to(sharedRoom ?? name).emit(name, payload);
}

const providers = new Map<string, Socket>();

io.on('connection', (socket) => {
  socket.on('s', (names, confirm) => {
    sharedRoom ??= names.find((name) => name.endsWith('*'));
    socket.join(names);
    confirm();
  });
  socket.on('p', (name, payload) => {
    if (waiting.push([name, payload]) === 1) setImmediate(broadcastWaiting);
  });
  socket.on('provide', (name, confirm) => {
    providers.set(name, socket);
    confirm();
  });
  socket.on('call', (name, data, answer) => providers.get(name)?.emit(name, data, answer));
});
listen(app);
