/** Hears whether the backbone is passing on everything that matches a selector. */
export interface Follower {
  /** From now on, all that any node publishes reaches this one. May be called before `follow` returns. */
  onLive(): void;
  /** That no longer holds. `onLive` follows once it does again. */
  onStale(): void;
  /** Something may have been missed, although the feed is live. */
  onGap(): void;
}

/** A stream of things with names, of which a node takes the part that its clients want. */
export interface Feed {
  /** Returns a function that stops following. A node follows each selector once for itself, and once for its edges. */
  follow(selector: string, follower: Follower): () => void;
}
