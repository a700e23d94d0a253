import type { Follower } from '../feed.ts';

/** A node that stands alone misses nothing, so following is in force at once and there is nothing to undo. */
export function followLocally(follower: Follower): () => void {
  follower.onLive();
  return unfollow;
}

function unfollow(): void {}
