// The least that a server on `node:http` does for the requests of the workload `http`. It reads and parses each body, and
// answers with the JSON that a node would. It has no login, rules, ETags or subscribers.
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';

const records = new Map<string | undefined, { version: number; value: unknown }>();

const server = createServer((request, response) => {
  if (request.method === 'GET') return sendJson(response, records.get(request.url)?.value);
  readJson(request, (value) => {
    if (request.method === 'POST') return void response.writeHead(204).end();
    const version = (records.get(request.url)?.version ?? 0) + 1;
    records.set(request.url, { version, value });
    sendJson(response, { version });
  });
});
server.listen(0, '127.0.0.1', () => console.log(`ws://127.0.0.1:${(server.address() as AddressInfo).port}`));

function readJson(request: IncomingMessage, onValue: (value: unknown) => void): void {
  const chunks: Buffer[] = [];
  request.on('data', (chunk: Buffer) => chunks.push(chunk));
  request.on('end', () => onValue(JSON.parse(Buffer.concat(chunks).toString())));
}

function sendJson(response: ServerResponse, value: unknown): void {
  const body = `${JSON.stringify(value)}\n`;
  response.writeHead(200, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) }).end(body);
}
