import { decodeDrop, decodeIntroduce, decodeRequest, EdgeMessageType } from '../../protocol/codec.generated.ts';
import { ATTACH_NAME, CLIENT_SLOTS, PULSE_MS } from '../../protocol/edge.ts';
import { messageOf, MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { NO_REPLY, type User } from '../../protocol/session.ts';
import { FULL_ACCESS, type Access, type Action } from '../access/access.ts';
import { unpackUser, withClonedClaims, type PackedUser } from '../access/auth/packed-user.ts';
import { userOf } from '../access/auth/user.ts';
import type { Authority } from '../access/authority.ts';
import type { Actor } from '../adapters/registrant.ts';
import type { AdapterRegistration } from '../connection/adapter-registration.ts';
import type { Connection, EndReason, Registration } from '../connection/connection.ts';
import type { Dispatcher } from '../connection/dispatcher.ts';
import type { NodeParts } from '../connection/node-parts.ts';
import { Pacing } from '../connection/pacing.ts';
import type { Wait } from '../support/wait.ts';
import { EventCoalescer } from './event-coalescer.ts';

/** How many bytes of paced output an edge may be sent before its socket has to drain. */
const WINDOW_BYTES = 512 * 1024;
/**
 * How many pulses an edge may miss. An edge times out a silent origin sooner, so its providers have stopped before
 * their names are reassigned.
 */
const LEASE_PULSES = 5;
/** After a pause this long the edge may have moved to another node, so its late messages would apply out of order. */
const MAX_PAUSE_MS = 3 * PULSE_MS;

/** The action that an edge's own login must be allowed. Only admins are allowed it. */
export const ATTACH_ACTION: Action = { verb: 'read', kind: 'event', name: ATTACH_NAME };

/** A returned promise pauses all the clients of the edge, so return one only for backpressure. */
type EdgeMessageHandler = (edge: AttachedEdge, message: MessageReader) => Wait;
/** `message` is positioned at the request's own fields. An error that the handler throws is sent as the answer. */
type EdgeRequestHandler = (edge: AttachedEdge, id: number, message: MessageReader) => Wait;

export interface EdgeObserver {
  onAttach?(edge: AttachedEdge): void;
  onPulse?(edge: AttachedEdge): void;
  onEnd?(edge: AttachedEdge, reason: EndReason): void;
}

/**
 * The edges that are attached to this node, and the dispatch of their messages to each feature's origin.ts. The same
 * messages from any other connection are denied.
 */
export class AttachedEdges {
  readonly all = new Map<Connection, AttachedEdge>();
  readonly observers: EdgeObserver[] = [];
  readonly pacing = new Pacing(WINDOW_BYTES);
  readonly coalescer: EventCoalescer;

  readonly #dispatcher: Dispatcher;
  readonly #requestHandlers = new Map<number, EdgeRequestHandler>();

  constructor({ dispatcher, fanOut }: NodeParts, authority: Authority) {
    this.#dispatcher = dispatcher;
    this.coalescer = new EventCoalescer(fanOut);
    this.on(EdgeMessageType.Drop, ({ connection }, message) => connection.release(decodeDrop(message).id, 'left'));
    this.on(
      EdgeMessageType.Request,
      (edge, message) => this.#onRequest(edge, message),
      ({ connection }, id, error) => connection.revoke(id, error),
    );
    this.on(
      EdgeMessageType.Introduce,
      (edge, message) => {
        const introduction = decodeIntroduce(message);
        // Only another worker's link is a trusted connection.
        const unpacked = edge.connection.source.isTrusted && unpackUser(introduction.user as PackedUser);
        const client = new RemoteClient({ ...introduction, ...unpacked }, authority);
        edge.clients.set(introduction.slot % CLIENT_SLOTS, client);
      },
      // If `Introduce` fails, the slot is emptied, or later requests would act as the slot's previous client.
      (edge, slot, error) => {
        edge.clients.delete(slot % CLIENT_SLOTS);
        edge.connection.fail(NO_REPLY, error);
      },
    );
  }

  /** `onRefusal` answers a message that is malformed, or whose handler fails. It gets the message's first field. */
  on(type: number, handler: EdgeMessageHandler, onRefusal = failWithoutId): void {
    this.#dispatcher.on(type, (connection, message) => {
      const edge = this.all.get(connection);
      if (!edge) throw new MillraceError('DENIED', 'Only an edge that has attached may send this message');
      edge.renewLease();
      if (connection.isOpen) return handler(edge, message);
    });
    this.#dispatcher.onRefusal(type, (connection, number, error) => {
      const edge = this.all.get(connection);
      return edge ? onRefusal(edge, number, error) : connection.refuse(number, error);
    });
  }

  /** `type` is one of `EdgeRequestType`. */
  onRequest(type: number, handler: EdgeRequestHandler): void {
    this.#requestHandlers.set(type, handler);
  }

  add(connection: Connection, id: number, edgeId: string): AttachedEdge {
    const edge: AttachedEdge = new AttachedEdge(connection, id, edgeId, (reason) => {
      this.all.delete(connection);
      for (const observer of this.observers) observer.onEnd?.(edge, reason);
    });
    // Events that are still in the coalescer must not be overtaken by a reply.
    connection.beforeSend = () => this.coalescer.flush();
    this.all.set(connection, edge);
    for (const observer of this.observers) observer.onAttach?.(edge);
    return edge;
  }

  #onRequest(edge: AttachedEdge, message: MessageReader): Wait {
    const { id, number } = decodeRequest(message);
    const handler = this.#requestHandlers.get(number);
    if (!handler) throw new MillraceError('UNKNOWN_MESSAGE', `This node does not know the request ${number}`);
    return handler(edge, id, message);
  }
}

function failWithoutId({ connection }: AttachedEdge, _number: number, error: unknown): void {
  connection.fail(NO_REPLY, error);
}

/**
 * One edge, as its origin sees it. The edge's subscriptions, providers and so on are registrations of its connection.
 * They all end when the edge falls silent, or its login is no longer an admin's.
 */
export class AttachedEdge implements Registration {
  readonly action = ATTACH_ACTION;
  readonly connection: Connection;
  readonly id: number;
  readonly edgeId: string;
  /** The clients that the edge has introduced, by slot. */
  readonly clients = new Map<number, RemoteClient>();

  readonly #onEnd: (reason: EndReason) => void;
  readonly #lease: NodeJS.Timeout;
  #silentPulses = 0;
  #lastMessageAt = performance.now();

  constructor(connection: Connection, id: number, edgeId: string, onEnd: (reason: EndReason) => void) {
    this.connection = connection;
    this.id = id;
    this.edgeId = edgeId;
    this.#onEnd = onEnd;
    // Counts ticks instead of time, so that a node whose event loop was blocked reads its input before timing out.
    this.#lease = setInterval(() => {
      if (++this.#silentPulses > LEASE_PULSES) connection.close('silent', 'The edge has not renewed its lease');
    }, PULSE_MS).unref();
  }

  /** Called for each message. Closes the connection instead if the message has come too late. */
  renewLease(): void {
    const now = performance.now();
    if (now - this.#lastMessageAt > MAX_PAUSE_MS)
      return this.connection.close('silent', 'The edge or this node was held up');
    this.#lastMessageAt = now;
    this.#silentPulses = 0;
    // The edge holds each of its users to their own rate, so its own login has no limit.
    this.connection.rateLimiter = undefined;
  }

  clientIn(slot: number): RemoteClient {
    const client = this.clients.get(slot);
    if (!client) throw new MillraceError('INVALID_MESSAGE', "The origin has not accepted the user's claims");
    return client;
  }

  /**
   * Keeps a remote client's registration, and starts it once this node's rules allow it. Unlike `Connection.register`,
   * a slow rule holds up nothing else, since the edge's other clients share the connection.
   */
  admit(registration: AdapterRegistration): void {
    const { connection } = this;
    const { id, actor, action } = registration;
    const isRegistered = (): boolean => connection.registrations.get(id) === registration;
    connection.registerUnchecked(registration);
    const allowed = actor.access.check(action);
    if (!allowed) return void registration.activate();
    allowed
      .then(() => isRegistered() && registration.activate())
      .catch((error: unknown) => isRegistered() && connection.revoke(id, error));
  }

  /** The edge's clients count as dropped however the edge went, since they are likely to come back through another. */
  release(reason: EndReason): void {
    const { connection } = this;
    clearInterval(this.#lease);
    connection.releaseReason = 'dropped';
    connection.close('loginLapsed', "The edge's login is no longer an admin's");
    this.#onEnd(reason);
  }
}

type Introduction = ReturnType<typeof decodeIntroduce> & { readonly clonedClaims?: Uint8Array | undefined };

/** A client of an edge. The edge vouches for who it is, and this node's rules say what it may do. */
export class RemoteClient implements Actor {
  readonly clientId: string;
  readonly user: User;
  /** Only for a client that was introduced in order to write records. */
  readonly writerId: string | undefined;
  readonly seed: number;
  access: Access = FULL_ACCESS;

  readonly #authority: Authority;
  readonly #userForRules: User;
  readonly #isTrusted: boolean;

  constructor({ clientId, user, clonedClaims, isTrusted, writerId, seed }: Introduction, authority: Authority) {
    this.clientId = clientId;
    this.user = checkUser(user);
    this.#userForRules = withClonedClaims(this.user, clonedClaims);
    this.writerId = writerId;
    this.seed = seed ?? 0;
    this.#isTrusted = isTrusted;
    this.#authority = authority;
    this.resetAccess();
  }

  /**
   * Discards the rules' cached verdicts. The client counts as an admin here, because the edge has already checked
   * access to admin-only names.
   */
  resetAccess(): void {
    if (!this.#isTrusted) this.access = this.#authority.identityOf(this.#userForRules, this, true).access;
  }
}

function checkUser(claims: unknown): User {
  try {
    return userOf(claims);
  } catch (error) {
    throw new MillraceError('INVALID_MESSAGE', `The edge has introduced an invalid user. ${messageOf(error)}`);
  }
}
