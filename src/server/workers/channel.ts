import type { EventEmitter } from 'node:events';
import { Socket } from 'node:net';
import { messageOf, MillraceError } from '../../protocol/errors.ts';

/** The other process: a worker in the primary, and the primary in a worker. */
interface Peer extends EventEmitter {
  send(message: Message, socket: Socket | undefined, callback: (error: Error | null) => void): unknown;
}

/** A request if it has a `method`, and otherwise the answer to one. */
interface Message {
  /** The name tells these from any messages that the config file sends. */
  readonly millraceId: number;
  readonly method?: string;
  readonly value?: unknown;
  readonly error?: string;
}

type Methods<Requests> = Record<keyof Requests, (argument: never) => unknown>;

/**
 * Requests in both directions between the primary and one worker, over Node's IPC channel. An argument or a result that
 * is a socket moves to the other process.
 */
export class Channel<Theirs extends Methods<Theirs>> {
  readonly #peer: Peer;
  readonly #handlers: Record<string, (argument: unknown) => unknown>;
  readonly #unanswered = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  #lastId = 0;

  constructor(peer: Peer, handlers: object) {
    this.#peer = peer;
    this.#handlers = handlers as Record<string, (argument: unknown) => unknown>;
    peer.on('message', (message: Message | null, socket?: Socket) => {
      if (message?.millraceId === undefined) return;
      if (message.method) void this.#answer(message.millraceId, message.method, socket ?? message.value);
      else this.#settle(message, socket);
    });
    peer.on('disconnect', () => {
      for (const millraceId of this.#unanswered.keys()) this.#settle({ millraceId, error: 'The process has ended' });
    });
  }

  /** Rejects with `UNAVAILABLE` if the handler throws, or the other process ends first. */
  ask<Method extends keyof Theirs & string>(
    method: Method,
    ...[argument]: Parameters<Theirs[Method]>
  ): Promise<Awaited<ReturnType<Theirs[Method]>>> {
    const millraceId = ++this.#lastId;
    return new Promise((resolve, reject) => {
      this.#unanswered.set(millraceId, { resolve, reject });
      this.#send({ millraceId, method }, argument, ({ message }) => this.#settle({ millraceId, error: message }));
    });
  }

  async #answer(millraceId: number, method: string, argument: unknown): Promise<void> {
    try {
      this.#send({ millraceId }, await this.#handlers[method]!(argument));
    } catch (error) {
      this.#send({ millraceId, error: messageOf(error) }, undefined);
    }
  }

  #settle({ millraceId, value, error }: Message, socket?: Socket): void {
    const request = this.#unanswered.get(millraceId);
    this.#unanswered.delete(millraceId);
    if (error === undefined) request?.resolve(socket ?? value);
    else request?.reject(new MillraceError('UNAVAILABLE', error));
  }

  #send(message: Message, value: unknown, onError?: (error: Error) => void): void {
    const socket = value instanceof Socket ? value : undefined;
    this.#peer.send(socket ? message : { ...message, value }, socket, (error) => {
      if (!error) return;
      socket?.destroy();
      onError?.(error);
    });
  }
}
