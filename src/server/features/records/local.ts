import { subscribeLocally, type BrokerListener } from '../../adapters/broker.ts';
import type { RecordAdapter } from './adapter.ts';
import { ExpiringPipeline } from './pipeline/expiry.ts';

/**
 * Records on a node that stands alone. Every change comes from its own write pipeline, so a subscription needs no
 * broker.
 */
export class LocalRecords extends ExpiringPipeline implements RecordAdapter {
  readonly mayRepeatWrites = false;

  subscribe(_selector: string, listener: BrokerListener): () => void {
    return subscribeLocally(listener);
  }
}
