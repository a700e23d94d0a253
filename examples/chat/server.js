import { randomBytes } from 'node:crypto';
import { createServer as createHttpServer } from 'node:http';
import { join } from 'node:path';
import { createServer } from 'millrace';
import { createSite } from './site.js';

const { PORT = '3000', DATA = join(import.meta.dirname, 'data') } = process.env;
const ROOMS = ['general', 'random', 'staff'];
const secret = randomBytes(32);

const mayEnter = (user, room) => ROOMS.includes(room) && (room !== 'staff' || user.id === 'admin');
const inRoom = ({ user, params }) => mayEnter(user, params.room);
const maySay = ({ user, params, data }) => mayEnter(user, params.room) && typeof data === 'string';

const millrace = createServer({
  data: DATA,
  auth: { jwt: { secret } },
  rules: [
    { match: 'chat/:room', read: inRoom, emit: maySay, join: inRoom },
    { match: 'rooms/list', call: true },
  ],
  // The server adds the sender's id to each message, so nobody can write under another's name.
  topics: [{ match: 'chat/*', sender: true, history: { size: 10_000 }, valueBytes: 8192 }],
});

const http = createHttpServer(createSite(secret));
await millrace.attach(http, { path: '/live' });
const listRooms = (_, { user }) => ROOMS.map((room) => ({ room, isLocked: !mayEnter(user, room) }));
await millrace.client().rpc.provide('rooms/list', listRooms).ready;

http.listen(Number(PORT), '127.0.0.1', () => {
  console.log(`The chat is at http://localhost:${http.address().port}`);
});
