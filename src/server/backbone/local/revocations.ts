import type { Revocation, RevocationBackbone, RevocationSink } from '../revocations.ts';

export class LocalRevocations implements RevocationBackbone {
  #sink!: RevocationSink;

  deliverTo(sink: RevocationSink): void {
    this.#sink = sink;
  }

  publish(revocation: Revocation): Promise<void> {
    return this.#sink.enforce(revocation);
  }
}
