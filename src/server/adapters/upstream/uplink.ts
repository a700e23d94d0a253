import { randomBytes } from 'node:crypto';
import { WIRE_CAPABILITIES } from '../../../protocol/capabilities.ts';
import {
  decodePulse,
  EdgeMessageType,
  encodeAttach,
  encodeHello,
  encodePulse,
} from '../../../protocol/codec.generated.ts';
import { PULSE_MS, type OriginSettings, type OriginStatus } from '../../../protocol/edge.ts';
import { messageOf, MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { MessageWriter } from '../../../protocol/message-writer.ts';
import type { Welcome } from '../../../protocol/session.ts';
import type { Disconnection } from '../../../session/attempt.ts';
import { Session, type Exchange, type TokenSource } from '../../../session/session.ts';
import type { Config } from '../../config/config.ts';
import { NODE_CAPABILITIES } from '../../config/topics.ts';
import type { Upstream } from '../../config/upstream.ts';
import { RenewedMap } from '../../support/renewed-map.ts';
import type { Log } from '../../support/log.ts';
import { ClientSlots, type IntroducedActor } from './client-slots.ts';
import { originDialer } from './dialer.ts';
import { MessageGroups } from './message-groups.ts';
import { checkOriginSettings } from './origin-settings.ts';
import { OriginRequests } from './requests.ts';

/** Each attach may cost all subscribers a gap, so a connection that breaks within `stableMs` counts as a failure. */
const TIMING = { connectMs: 5000, backoffMs: [50, 1000], stableMs: 1000 } as const;
/** Well below the lease in origin/edges.ts, after which the origin reassigns the names that this edge provides. */
const MAX_SILENT_PULSES = 3;
/** Allows for the time that a revocation takes to reach the origin from another node of its cluster. */
const REVOCATION_DELAY_MS = 1000;

/**
 * An edge's session with its origin: one ordered stream of requests, replies, events and changes. It logs in as a
 * client does, attaches, and renews its lease with a `Pulse` every second. After a disconnection it tries its URLs in
 * turn for as long as it takes, and logs each new reason once.
 */
export class Uplink extends Session {
  override readonly exchanges = new RenewedMap<number, Exchange>();
  readonly requests: OriginRequests;
  readonly groups = new MessageGroups((message) => this.#handle(message));
  /** Called after each attach, once the registrations and the waiting requests have been sent again. */
  readonly afterRestore = new Set<() => void>();
  /** What the origin answered to the latest `Attach`. */
  settings!: OriginSettings;

  readonly report = (error: unknown): void => this.#log.warn('On the link to the origin: %s', messageOf(error));

  readonly #edgeId = randomBytes(9).toString('base64url');
  readonly #attachId = this.nextId();
  readonly #slots: ClientSlots;
  readonly #urlCount: number;
  readonly #config: Config;
  readonly #log: Log;
  /** By address, the last failure that was logged. */
  readonly #logged = new Map<string, string>();
  #status: OriginStatus | undefined;
  #pulseTimer: NodeJS.Timeout | undefined;
  /**
   * Everything that the origin sent before this time has arrived. This and the next are times of `performance.now()`.
   */
  #receivedUpTo = 0;
  #firstAttachedAt = Infinity;
  #starting: { readonly errors: MillraceError[]; resolve(): void; reject(error: Error): void } | undefined;

  constructor({ url, token, connect }: Upstream, config: Config, log: Log) {
    super(originDialer(url, connect), { ...TIMING, token: withNamedError(token), queueBytes: Infinity });
    this.requests = new OriginRequests(this, config.limits.outageMs);
    this.#slots = new ClientSlots(this.outgoing, connect !== undefined);
    this.#urlCount = url.length;
    this.#config = config;
    this.#log = log;
    this.listeners.add(this.groups);
    this.exchanges.set(this.#attachId, {
      onOk: (result) => this.#onAttached(result.trusted()),
      onFail: ({ code, message }) => this.attempt!.fail(code, message),
    });
    this.route(EdgeMessageType.Pulse, (message) => {
      const { sentAt, status } = decodePulse(message);
      this.#receivedUpTo = sentAt;
      this.#setStatus(status!);
    });
  }

  /** The origin's health, while the edge is attached. */
  get status(): OriginStatus | undefined {
    return this.outgoing.isOnline ? this.#status : undefined;
  }

  /** The ids of this edge, and of the edges between it and the store. */
  get lineage(): readonly string[] {
    return [this.#edgeId, ...(this.#status?.lineage ?? [])];
  }

  /** The time since which a revocation may have been missed, on the clock of `performance.now()`. */
  get uncertainSince(): number {
    return Math.max(this.#receivedUpTo - REVOCATION_DELAY_MS, this.#firstAttachedAt);
  }

  /** The milliseconds since `uncertainSince`, or 0 before the first attach. */
  get awayMs(): number {
    return Math.max(0, Math.ceil(performance.now() - this.uncertainSince));
  }

  /** Tries each URL once, and rejects if the edge can attach to none. */
  start(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#starting = { errors: [], resolve, reject };
      this.connect();
    });
  }

  /** Waits briefly for sent messages to arrive. Queued requests get no answer. */
  async close(): Promise<void> {
    const wasOpen = this.outgoing.isOnline;
    const disconnected = this.disconnect();
    if (wasOpen) this.#onLost();
    this.requests.close();
    await disconnected;
  }

  /**
   * The number by which the origin knows a client. Call it while encoding a request that is made in the client's name.
   */
  slotOf(actor: IntroducedActor): number {
    return this.#slots.slotOf(actor);
  }

  /** Sends `Hello` and `Attach` in one batch, so that the edge's own login is never seen in `$online`. */
  async greeting(): Promise<Uint8Array<ArrayBuffer>> {
    const batch = encodeHello(new MessageWriter(), {
      token: await this.token(),
      capabilities: WIRE_CAPABILITIES,
    }).end();
    return encodeAttach(batch, this.#attachId, this.#edgeId, this.awayMs, NODE_CAPABILITIES).end().take();
  }

  onWelcome(welcome: Welcome): void {
    this.welcome = welcome;
    if (welcome.isAdmin) return;
    const remedy = 'give "upstream.token" a credential that its option "admin" accepts';
    this.attempt!.fail('DENIED', `It takes only an admin as an edge: ${remedy}`);
  }

  override onMessage(message: MessageReader): void {
    this.groups.add(message);
  }

  protected onDisconnected({ code, message: detail, reconnect }: Disconnection, wasOpen: boolean): void {
    if (wasOpen) this.#onLost();
    const isRefusal =
      reconnect === undefined ? code !== 'UNAVAILABLE' && code !== 'TIMEOUT' : code === 'UNAUTHENTICATED';
    const address = this.#publicAddress;
    const message = `${wasOpen ? 'Lost' : 'Cannot use'} the origin at ${address}: ${detail}`;
    if (this.#starting) {
      const { errors } = this.#starting;
      errors.push(new MillraceError(isRefusal ? code : 'UNAVAILABLE', message));
      if (errors.length === this.#urlCount) return this.#starting.reject(joinErrors(errors));
    } else if (this.#logged.get(address) !== message) {
      this.#logged.set(address, message);
      this.#log[isRefusal ? 'error' : 'warn'](message);
    }
    this.reconnect();
  }

  /** A handler that throws a `MillraceError` breaks the connection with that code. */
  #handle(message: MessageReader): void {
    try {
      if (this.attempt) super.onMessage(message);
    } catch (error) {
      this.attempt?.fail(error instanceof MillraceError ? error.code : 'UNAVAILABLE', messageOf(error));
    }
  }

  #onAttached(settings: OriginSettings): void {
    checkOriginSettings(settings, this.#config);
    this.#setStatus(settings);
    this.settings = settings;
    this.#logged.clear();
    this.#log.info('Attached to the origin at %s', this.#publicAddress);
    this.#starting?.resolve();
    this.#starting = undefined;

    this.attempt!.watchSilence(PULSE_MS, MAX_SILENT_PULSES, 'it has gone silent');
    this.#pulseTimer = setInterval(() => this.#sendPulse(), PULSE_MS);
    this.open();
    this.requests.resume();
    for (const callback of this.afterRestore) callback();
    this.#receivedUpTo = performance.now();
    this.#firstAttachedAt = Math.min(this.#firstAttachedAt, this.#receivedUpTo);
  }

  #onLost(): void {
    clearInterval(this.#pulseTimer);
    this.#slots.clear();
    this.notify((listener) => listener.onLost?.());
  }

  #setStatus({ lineage, isBusUp, isStoreWritable }: OriginStatus): void {
    if (lineage.includes(this.#edgeId)) throw new MillraceError('INVALID_OPTION', 'The edges above it make a loop');
    this.#status = { lineage, isBusUp, isStoreWritable };
  }

  #sendPulse(): void {
    const { attempt, outgoing } = this;
    const isSlow = attempt!.socket!.unsentBytes > this.#config.limits.bufferedBytes / 2;
    if (isSlow) attempt!.fail('UNAVAILABLE', 'it reads too slowly');
    else outgoing.sendNow(encodePulse(outgoing.writer, Math.floor(performance.now())));
  }

  /** The origin's URL without credentials, for logs and errors. */
  get #publicAddress(): string {
    const { origin, pathname } = new URL(this.address);
    return pathname === '/' ? origin : origin + pathname;
  }
}

function withNamedError(token: TokenSource): TokenSource {
  if (typeof token !== 'function') return token;
  return async () => {
    try {
      return await token();
    } catch (cause) {
      throw new Error(`The function "upstream.token" failed: ${messageOf(cause)}`, { cause });
    }
  };
}

/** Joins the errors of all URLs. A refusal's code wins over `UNAVAILABLE`, since retrying will not fix a refusal. */
function joinErrors(errors: readonly MillraceError[]): MillraceError {
  const code = errors.find((error) => error.code !== 'UNAVAILABLE')?.code ?? 'UNAVAILABLE';
  return new MillraceError(code, errors.map(({ message }) => message).join('. '));
}
