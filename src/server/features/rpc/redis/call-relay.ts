import { decodeCallFailure, encodeCallFailure } from '../../../../protocol/codec.generated.ts';
import { detailsOf, errorOf, MillraceError, type Failure } from '../../../../protocol/errors.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import { MessageWriter } from '../../../../protocol/message-writer.ts';
import { NODE_ID_BYTES, type Bus } from '../../../adapters/redis/bus.ts';
import type { ShardGroup } from '../../../adapters/redis/cluster.ts';
import type { Actor } from '../../../adapters/registrant.ts';
import type { Call, Callee, PassReason, Responder } from '../adapter.ts';
import type { Balancer } from '../balancer.ts';

/**
 * The types of message between nodes. The first field is the number that the calling node gave the call, or in
 * `AskReceipt` and `Receipt` the size of a batch.
 */
const Relay = { Call: 1, Cancel: 2, Progress: 3, Result: 4, Failure: 5, Pass: 6, AskReceipt: 7, Receipt: 8 } as const;

/**
 * Redis has no backpressure: it disconnects a subscriber that falls behind. So a batch of this size or more asks for a
 * receipt, and sending pauses while `WINDOW_BYTES` are without one.
 */
const LARGE_BYTES = 16 * 1024;
const WINDOW_BYTES = 2 * 1024 * 1024;
/**
 * When more than this is queued for one node, batches are sent regardless, even if Redis then disconnects that node.
 */
const MAX_QUEUED_BYTES = 64 * 1024 * 1024;

interface RelayBatch {
  readonly bytes: Buffer;
  /** The calls that start in it. */
  readonly calls: readonly number[];
  /** The size that its receipt will name, or 0 if it asks for none. */
  readonly counted: number;
}

/**
 * Carries one group's calls to other nodes' providers and answers their calls, in one batch for each node and loop turn. If either
 * node loses Redis, outgoing calls fail with `PROVIDER_LOST` and incoming calls are cancelled.
 */
export class CallRelay {
  /** Whether other nodes' answers reach this one. They do not while a full Redis refuses the subscription. */
  isReachable = false;
  readonly #bus: Bus;
  readonly #own: Balancer;
  readonly #peers = new Map<string, Peer>();
  #lastCall = 0;

  constructor({ bus, failures }: ShardGroup, own: Balancer) {
    this.#bus = bus;
    this.#own = own;
    bus.subscribe(`calls:${bus.node}`, {
      onMessage: (batch) => this.#onBatch(batch),
      onSubscribed: () => (this.isReachable = true),
      onRefused: () => (this.isReachable = false),
    });
    bus.listen({ onDown: () => [...this.#peers.keys()].forEach((node) => this.#onNodeLost(node)) });
    failures.listen((node) => this.#onNodeLost(node));
    // A call that reaches a node as it leaves gets no answer.
    bus.subscribe('departures', { onMessage: (node) => this.#onNodeLost(node.toString()) });
  }

  calleeOn(node: string): Callee {
    return { take: (call, responder) => this.#callOut(node, call, responder) };
  }

  #callOut(node: string, { name, actor, data }: Call, responder: Responder): () => void {
    if (!this.#bus.isUp) {
      responder.onPass('gone');
      return () => {};
    }
    const peer = this.#peerOf(node);
    const id = ++this.#lastCall;
    const { user, clientId } = actor;
    this.#begin(node, Relay.Call, id).string(name).value({ user, clientId }).encoded(data).end();
    peer.outgoing.set(id, { name, responder });
    peer.batchedCalls.push(id);
    return () => {
      if (peer.outgoing.delete(id)) this.#begin(node, Relay.Cancel, id).end();
    };
  }

  #callIn(node: string, id: number, message: MessageReader): void {
    const { incoming } = this.#peerOf(node);
    const call: Call = {
      name: message.string(),
      actor: message.trusted<Actor>(),
      data: new Uint8Array(message.encoded()),
    };
    const finish = (type: number): MessageWriter => {
      incoming.delete(id);
      return this.#begin(node, type, id);
    };
    incoming.set(id, () => {});
    const cancel = this.#own.call(call, {
      onProgress: (data) => void this.#begin(node, Relay.Progress, id).encoded(data).end(),
      onResult: (data) => void finish(Relay.Result).encoded(data).end(),
      onFailure: (error) => {
        const { code } = error;
        // With these two codes the call has not run, and the calling node tries elsewhere.
        if (code === 'NO_PROVIDER') finish(Relay.Pass).string('declined').end();
        else if (code === 'UNAVAILABLE') finish(Relay.Pass).string('busy').end();
        else encodeCallFailure(finish(Relay.Failure), code, error.message, ...detailsOf(error)).end();
      },
    });
    if (incoming.has(id)) incoming.set(id, cancel);
  }

  #onBatch(batch: Buffer): void {
    const node = batch.toString('latin1', 0, NODE_ID_BYTES);
    for (const message = new MessageReader(batch.subarray(NODE_ID_BYTES)); message.next();) {
      const id = message.uint();
      if (message.type === Relay.Call) {
        this.#callIn(node, id, message);
      } else if (message.type === Relay.Cancel) {
        this.#peers.get(node)?.incoming.get(id)?.();
        this.#peers.get(node)?.incoming.delete(id);
      } else if (message.type === Relay.AskReceipt) {
        this.#sendReceipt(node, id);
      } else if (message.type === Relay.Receipt) {
        this.#onReceipt(node, id);
      } else {
        this.#onAnswer(node, id, message);
      }
    }
    this.#forgetIfIdle(node);
  }

  #onAnswer(node: string, id: number, message: MessageReader): void {
    const outgoing = this.#peers.get(node)?.outgoing;
    const call = outgoing?.get(id);
    if (!call) return;
    const { responder, name: topic } = call;
    if (message.type === Relay.Progress) return responder.onProgress(message.encoded());
    outgoing!.delete(id);
    if (message.type === Relay.Result) responder.onResult(message.encoded());
    else if (message.type === Relay.Pass) responder.onPass(message.string() as PassReason);
    else responder.onFailure(errorOf({ ...(decodeCallFailure(message) as Failure), topic }));
  }

  #onNodeLost(node: string): void {
    const peer = this.#peers.get(node);
    if (!peer) return;
    this.#peers.delete(node);
    const calls = [...peer.outgoing.values()];
    peer.outgoing.clear();
    for (const cancel of peer.incoming.values()) cancel();
    for (const { responder, name: topic } of calls) {
      responder.onFailure(new MillraceError('PROVIDER_LOST', "The provider's node is out of reach", { topic }));
    }
  }

  #begin(node: string, type: number, id: number): MessageWriter {
    const peer = this.#peerOf(node);
    if (peer.batch.length === 0) {
      peer.batch.append(Buffer.from(this.#bus.node));
      queueMicrotask(() => this.#flush(node, peer));
    }
    return peer.batch.begin(type).uint(id);
  }

  #flush(node: string, peer: Peer): void {
    if (this.#peers.get(node) !== peer) return;
    const counted = peer.batch.length >= LARGE_BYTES ? peer.batch.length : 0;
    if (counted > 0) peer.batch.begin(Relay.AskReceipt).uint(counted).end();
    peer.queuedBytes += peer.batch.length;
    peer.queue.push({ bytes: Buffer.from(peer.batch.take().buffer), calls: peer.batchedCalls, counted });
    peer.batchedCalls = [];
    this.#sendQueued(node, peer);
  }

  #sendQueued(node: string, peer: Peer): void {
    while (peer.queue.length > 0 && (peer.unreceivedBytes < WINDOW_BYTES || peer.queuedBytes > MAX_QUEUED_BYTES)) {
      const batch = peer.queue.shift()!;
      peer.queuedBytes -= batch.bytes.length;
      peer.unreceivedBytes += batch.counted;
      void this.#publish(node, peer, batch);
    }
    this.#forgetIfIdle(node);
  }

  /** Bypasses the queue. Otherwise two nodes with full windows would each wait for the other's receipt. */
  #sendReceipt(node: string, bytes: number): void {
    const receipt = new MessageWriter();
    receipt.append(Buffer.from(this.#bus.node));
    void this.#bus.publish(`calls:${node}`, Buffer.from(receipt.begin(Relay.Receipt).uint(bytes).end().take().buffer));
  }

  #onReceipt(node: string, bytes: number): void {
    const peer = this.#peers.get(node);
    if (!peer) return;
    // The receipt may be for a batch from before a reconnect, which is no longer counted.
    peer.unreceivedBytes = Math.max(0, peer.unreceivedBytes - bytes);
    this.#sendQueued(node, peer);
  }

  async #publish(node: string, peer: Peer, { bytes, calls, counted }: RelayBatch): Promise<void> {
    if ((await this.#bus.publish(`calls:${node}`, bytes)) !== 0) return;
    // Nobody was listening, so these calls are known not to have run.
    for (const id of calls) {
      const call = peer.outgoing.get(id);
      if (peer.outgoing.delete(id)) call!.responder.onPass('gone');
    }
    this.#onReceipt(node, counted);
  }

  #peerOf(node: string): Peer {
    let peer = this.#peers.get(node);
    if (!peer) this.#peers.set(node, (peer = new Peer()));
    return peer;
  }

  #forgetIfIdle(node: string): void {
    if (this.#peers.get(node)?.isIdle) this.#peers.delete(node);
  }
}

/** The calls between this node and one other. */
class Peer {
  readonly outgoing = new Map<number, { readonly name: string; readonly responder: Responder }>();
  /** For each call from that node, the function that cancels it. */
  readonly incoming = new Map<number, () => void>();
  readonly batch = new MessageWriter();
  /** The calls that start in `batch`. */
  batchedCalls: number[] = [];
  readonly queue: RelayBatch[] = [];
  queuedBytes = 0;
  unreceivedBytes = 0;

  get isIdle(): boolean {
    return this.outgoing.size + this.incoming.size + this.batch.length + this.queuedBytes + this.unreceivedBytes === 0;
  }
}
