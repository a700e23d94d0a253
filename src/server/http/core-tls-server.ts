import { hkdfSync, randomBytes } from 'node:crypto';
import { Server, type ServerOptions } from 'node:http';
import type { Socket } from 'node:net';
import tls from 'node:tls';
import { MillraceError } from '../../protocol/errors.ts';
import type { Certificate } from '../config/tls.ts';
import type { TlsContext } from '../core/addon.ts';
import { loadAddon } from '../core/choice.ts';
import { TlsStream } from '../core/tls-stream.ts';

const VERSIONS = { TLSv1: 0x0301, 'TLSv1.1': 0x0302, 'TLSv1.2': 0x0303, 'TLSv1.3': 0x0304 };
const TICKET_KEYS_BYTES = 80;

/**
 * Stands in for an `https.Server`, with the same events, but its TLS sessions are the core's. The addon must have
 * found OpenSSL.
 */
export class CoreTlsServer extends Server {
  readonly #addon = loadAddon()!;
  readonly #handshakeTimeout: number;
  #certificate!: Certificate;
  #context!: TlsContext;
  /** With the certificate, this gives the keys of session tickets. */
  #ticketSecret = randomBytes(32).toString('hex');

  constructor({ handshakeTimeout, ...options }: ServerOptions & Certificate & { handshakeTimeout: number }) {
    super(options);
    this.#handshakeTimeout = handshakeTimeout;
    this.setSecureContext(options);
    const serveHttp = this.listeners('connection')[0] as (stream: TlsStream) => void;
    this.off('connection', serveHttp).on('secureConnection', serveHttp);
    this.on('connection', (socket: Socket) => this.#shakeHands(socket));
  }

  /** Applies to later handshakes. Versions and ciphers are Node's defaults, which its `--tls-…` flags change. */
  setSecureContext({ cert, key, passphrase = '' }: Certificate): void {
    // Node keeps the ciphers of TLS 1.3 in one list with the older ones, and OpenSSL does not.
    const names = tls.DEFAULT_CIPHERS.split(':').filter(Boolean);
    const ciphers = names.filter((name) => !/^!?TLS_/.test(name)).join(':');
    const context = this.#addon.makeTlsContext({
      cert,
      key,
      passphrase,
      // Node's own servers complete a certificate's chain from this file.
      issuersFile: process.env['NODE_EXTRA_CA_CERTS'] ?? '',
      ciphers,
      cipherSuites: names.filter((name) => name.startsWith('TLS_')).join(':'),
      groups: tls.DEFAULT_ECDH_CURVE === 'auto' ? '' : tls.DEFAULT_ECDH_CURVE,
      ticketKeys: new Uint8Array(hkdfSync('sha256', this.#ticketSecret, cert, '', TICKET_KEYS_BYTES)),
      minVersion: VERSIONS[ciphers ? tls.DEFAULT_MIN_VERSION : 'TLSv1.3'],
      maxVersion: VERSIONS[tls.DEFAULT_MAX_VERSION],
    });
    if (typeof context === 'string') {
      throw new MillraceError('INVALID_OPTION', `The option "tls" cannot be used: ${context}`);
    }
    this.#context = context;
    this.#certificate = { cert, key, passphrase };
  }

  // Node's `cluster` module gives each worker's server the first one's data. So a ticket is good on all workers.
  _getServerData(): string {
    return this.#ticketSecret;
  }

  _setServerData(ticketSecret: string): void {
    this.#ticketSecret = ticketSecret;
    this.setSecureContext(this.#certificate);
  }

  #shakeHands(socket: Socket): void {
    const stream = new TlsStream(socket, () => new this.#addon.TlsSession(this.#context));
    const timer = setTimeout(() => stream.destroy(timeoutError()), this.#handshakeTimeout).unref();
    const onError = (error: Error) => this.emit('tlsClientError', error);
    const onClose = () => clearTimeout(timer);
    stream.on('error', onError).on('close', onClose);
    stream.once('secure', () => {
      clearTimeout(timer);
      this.emit('secureConnection', stream.off('error', onError).off('close', onClose));
    });
  }
}

function timeoutError(): Error {
  return Object.assign(new Error('TLS handshake timeout'), { code: 'ERR_TLS_HANDSHAKE_TIMEOUT' });
}
