import { X509Certificate } from 'node:crypto';
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import type { Certificate } from '../config/tls.ts';
import { loadAddon } from '../core/choice.ts';
import type { Log } from '../support/log.ts';
import { CoreTlsServer } from './core-tls-server.ts';

/** The node's own port, with TLS. */
export class SecureServer {
  readonly http: Server & { setSecureContext(certificate: Certificate): void };
  readonly #log: Log;

  constructor(certificate: Certificate, timeouts: { keepAliveTimeout: number; handshakeTimeout: number }, log: Log) {
    this.#log = log;
    const options = { ...certificate, ...timeouts };
    const addon = loadAddon();
    if (addon?.hasOpenSsl()) {
      this.http = new CoreTlsServer(options);
    } else {
      if (addon) log.info('This runtime does not export OpenSSL 3, so TLS connections cost more CPU time and memory');
      this.http = process.getBuiltinModule('node:https').createServer(options);
    }

    const sockets = new Set<Socket>();
    this.http.on('connection', (socket: Socket) => {
      sockets.add(socket);
      socket.on('close', () => sockets.delete(socket));
    });
    // Node's own method skips sockets that are still in their handshake, which would keep the process alive.
    this.http.closeAllConnections = () => sockets.forEach((socket) => socket.destroy());
    this.http.on('tlsClientError', (error: NodeJS.ErrnoException) => {
      log.debug('A TLS handshake failed: %s', error.code ?? error.message);
    });
    this.#checkExpiry(certificate);
  }

  /** Open connections go on as they are. If this throws, nothing has changed. */
  setCertificate(certificate: Certificate): void {
    this.http.setSecureContext(certificate);
    this.#log.info('Reloaded the TLS certificate, which is valid until %s', this.#checkExpiry(certificate));
  }

  /** Returns the date. */
  #checkExpiry({ cert }: Certificate): string {
    const { validTo } = new X509Certificate(cert);
    if (Date.parse(validTo) < Date.now()) {
      this.#log.warn('The TLS certificate expired on %s: clients will refuse it', validTo);
    }
    return validTo;
  }
}
