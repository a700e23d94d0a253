// The types of the core in src/native, which parses frames, validates messages and fans them out. The native addon also
// owns the sockets. `Hub` is what the portable core has too.

/** What travels over a connection. Mirrors native/connection.h. */
export const Format = { WebSocket: 0, Bare: 1, Opaque: 2 } as const;
export type Format = (typeof Format)[keyof typeof Format];

/** Of WebSocket frames. Mirrors native/frame.h. */
export const Opcode = { Text: 1, Binary: 2, Close: 8, Ping: 9, Pong: 10 } as const;

/** Names a connection in the core. A handle that outlives its connection is harmless. */
export type ConnectionHandle = number;
export const NO_HANDLE: ConnectionHandle = 0;

/** Mirrors native/settings.h. */
export interface CoreSettings {
  readonly windowMs: number;
  readonly batchBytes: number;
  readonly messageBytes: number;
  readonly depth: number;
  readonly conflateBytes: number;
  readonly unsentBytes: number;
  readonly bufferedBytes: number;
  readonly compressBytes: number;
}

/** Mirrors `Hub::Memory`. */
export interface SharedMemory {
  readonly inbox: Uint8Array;
  readonly notices: Int32Array;
  readonly commands: Int32Array;
  /** It ends with the staging area of `Commands`. In the native core it is the same array as `inbox`. */
  readonly data: Uint8Array;
  /** How much of the staging area the waiting commands use. */
  stagedBytes: number;
}

/** The upper bounds of the size classes in `CoreStats.batches`. Mirrors native/traffic.h. */
export const BATCH_CLASS_BYTES = [64, 256, 1024, 4096, 16_384, 65_536, 262_144, 1_048_576, Infinity];

/** Totals since the core started, and two current values. */
export interface CoreStats {
  readonly bytesIn: number;
  readonly messagesIn: number;
  /** Published messages times the connections that they were queued for. */
  readonly deliveries: number;
  readonly bytesOut: number;
  /** How many batches were written, in each size class. */
  readonly batches: readonly number[];
  /** What connections hold now, of `limits.bufferedBytes`. */
  readonly bufferedBytes: number;
  /** The connections that are now so far behind that records conflate for them. */
  readonly slowReaders: number;
}

/** The methods of both bindings. Only `keepUpWith` calls back into JavaScript, and none may follow `destroy`. */
export interface Hub {
  /** Opens a hosted connection: one whose bytes JavaScript moves, with `feed` and `collect`. */
  host(format: Format): ConnectionHandle;
  /** Turns on permessage-deflate. Must directly follow the call that opens the connection. */
  compress(connection: ConnectionHandle, windowBits: number): void;
  feed(hosted: ConnectionHandle, bytes: Uint8Array): void;
  /** Takes turns now, for as long as `Hub::isAhead`. */
  keepUpWith(hosted: ConnectionHandle): void;
  hangUp(hosted: ConnectionHandle): void;
  /** Takes a hosted connection's output. The buffer may be another connection's too, so it must not be changed. */
  collect(hosted: ConnectionHandle): Buffer | undefined;
  takeSkipped(connection: ConnectionHandle, evenIfFull: boolean): string[];
  unsentBytes(connection: ConnectionHandle): number;
  stats(): CoreStats;
  apply(): void;
  /**
   * Runs one command of `words` words, which has been written after the others but not added to their count. Its
   * offsets refer to `data` instead of the shared memory.
   */
  applyOne(words: number, data: Uint8Array): void;
  /** These two are described in native/hub.h. */
  forwardBatch(messages: Uint8Array, access: number): number;
  forward(first: number, end: number, connection: ConnectionHandle, access: number): number;
  wake(): void;
  destroy(): void;
}

/** The methods that only native/binding.cc has. */
export interface NativeHub extends Hub {
  /** Takes over a duplicate of a socket's descriptor. `head` is what has already been read from the socket. */
  adopt(descriptor: number, head: Uint8Array, format: Format): ConnectionHandle;
  /** The same with TLS. It takes `session` too. Of what has been read already, `plaintext` comes first. */
  adoptTls(
    descriptor: number,
    session: TlsSession,
    plaintext: Uint8Array,
    ciphertext: Uint8Array,
    format: Format,
  ): ConnectionHandle;
}

interface HubClass {
  new (settings: CoreSettings, memory: SharedMemory, onNotices: (count: number) => void): NativeHub;
  inboxSize(messageLimit: number): { bytes: number; words: number };
}

/** Mirrors native/tls-context.h. */
export interface TlsSettings {
  readonly cert: string;
  readonly key: string;
  readonly passphrase: string;
  readonly issuersFile: string;
  readonly ciphers: string;
  readonly cipherSuites: string;
  readonly groups: string;
  readonly ticketKeys: Uint8Array;
  readonly minVersion: number;
  readonly maxVersion: number;
}

/** A certificate with its settings, as OpenSSL holds them. */
export type TlsContext = object & { readonly brand?: 'TlsContext' };

/** Mirrors native/tls-session.h. */
export const TlsState = { Handshaking: 0, Open: 1, Ended: 2, Failed: 3 } as const;
export type TlsState = (typeof TlsState)[keyof typeof TlsState];

/** The methods of native/tls-binding.cc. Only `destroy` may follow `destroy` or `NativeHub.adoptTls`. */
export interface TlsSession {
  /**
   * Does a bounded amount of work. `reply` must be sent to the peer. If it `hasMore`, it must be called again with the
   * last `unusedBytes` of `input`.
   */
  decrypt(
    input: Uint8Array,
  ): [state: TlsState, plaintext: Buffer | undefined, reply: Buffer | undefined, unusedBytes: number, hasMore: boolean];
  /** Returns nothing if the session has failed, or `plaintext` is empty. */
  encrypt(plaintext: Uint8Array): Buffer | undefined;
  /** Returns the close_notify to send, if there is one. */
  shutDown(): Buffer | undefined;
  /** OpenSSL's reason, once the session has failed. */
  error(): string | undefined;
  destroy(): void;
}

export interface Addon {
  readonly Hub: HubClass;
  /** Whether the runtime exports OpenSSL 3. The next two may be used only after it has returned true. */
  hasOpenSsl(): boolean;
  /** Returns OpenSSL's reason if it refuses the settings. */
  makeTlsContext(settings: TlsSettings): TlsContext | string;
  readonly TlsSession: new (context: TlsContext) => TlsSession;
  /** Takes an exclusive `flock` without waiting. Returns 0, or a negated errno. */
  lockFile(descriptor: number): number;
  /** On Linux, has the kernel kill this process when its parent ends. */
  endWithParent(): void;
  /** What the kernel has queued for a TCP socket and not yet sent. */
  unsentBytesOf(descriptor: number): number;
  /** These four are described in native/poll-set.h. */
  openPollSet(): number;
  addToPollSet(set: number, descriptor: number): boolean;
  takeReady(set: number, most: number): number[];
  haveInput(descriptors: Int32Array): Uint8Array;
}
