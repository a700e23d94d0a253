import type { Revocation } from '../../access/access.ts';

export interface RevocationSink {
  /** Resolves when nothing on this node runs on the user's former rights. Never rejects. */
  enforce(revocation: Revocation): Promise<void>;
  /** Unknown revocations may have been missed, so every login has to be checked again. */
  onMissed(): void;
}

/**
 * Carries revocations to every node, the publishing one included. A node that is cut off gets those it missed when it
 * is back. None is delivered twice, and none to a node that starts later: it would hit logins made since. One node's
 * revocations of a user keep their order.
 */
export interface RevocationAdapter {
  /** Called once, before anything else. */
  deliverTo(sink: RevocationSink): void;
  /**
   * Resolves when this node has enforced the revocation and the others are sure to get it. Rejects with `UNAVAILABLE`
   * if that cannot be promised; this node enforces it even then.
   */
  publish(revocation: Revocation): Promise<void>;
}
