import type { Follower } from '../feed.ts';
import { Ledger } from '../ledger/ledger.ts';
import type { RecordBackbone } from '../records.ts';
import { followLocally } from './feed.ts';

/** On a node that stands alone, every change is one of its own ledger's. */
export class LocalRecords extends Ledger implements RecordBackbone {
  follow(_selector: string, follower: Follower): () => void {
    return followLocally(follower);
  }
}
