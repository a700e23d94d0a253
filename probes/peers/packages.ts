// The peers' packages. Their own types are there only once they are installed, so the little that is used is typed here.
import { createRequire } from 'node:module';

/** Resolves in the source folder, where the packages are, from build/probes/peers, where this runs. */
export const requirePeer = createRequire(new URL('../../../probes/peers/', import.meta.url));

/** uWebSockets.js drops messages to a socket that has more than this unsent. */
export const MAX_BACKPRESSURE = 2 ** 30;

export interface UwsSocket {
  subscribe(topic: string): void;
  send(message: string, isBinary: boolean): void;
}

export interface UwsApp {
  ws(
    path: string,
    behavior: { message(socket: UwsSocket, message: ArrayBuffer): void; [setting: string]: unknown },
  ): void;
  any(path: string, handler: never): void;
  publish(topic: string | Uint8Array, message: Uint8Array, isBinary: boolean): void;
  listen(host: string, port: number, done: (listener: unknown) => void): void;
}

interface Uws {
  readonly App: () => UwsApp;
  readonly SSLApp: (files: { key_file_name: string; cert_file_name: string }) => UwsApp;
}

/** The file with a key and its certificate, if the script was given one after `--tls`. */
export const tlsFile = process.argv.find((_, index) => process.argv[index - 1] === '--tls');

/** The package falls back to JavaScript where it has no binary, which would be no fair measure of it. */
export function loadUWebSockets(): Uws {
  const uws = requirePeer('uWebSockets.js') as Uws;
  if (!String(uws.App).includes('[native code]')) {
    throw new Error(`this build of uWebSockets.js has no native code for Node ${process.version}: use Node 20`);
  }
  return uws;
}

export function createApp(): UwsApp {
  const { App, SSLApp } = loadUWebSockets();
  return tlsFile ? SSLApp({ key_file_name: tlsFile, cert_file_name: tlsFile }) : App();
}

/** Listens on the port that the script was given, and says so. */
export function listen(app: UwsApp): void {
  const port = Number(process.argv[2]);
  app.listen('127.0.0.1', port, (listener) => {
    if (!listener) throw new Error(`cannot listen on port ${port}`);
    console.log(`ws://127.0.0.1:${port}`);
  });
}
