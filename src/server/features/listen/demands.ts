import { hasWildcard } from '../../../protocol/names.ts';
import { SelectorIndex } from '../../../protocol/selector-index.ts';
import type { AudienceMember, AudienceObserver, Audiences } from '../../connection/audiences.ts';
import type { EndReason } from '../../connection/connection.ts';
import { GracePeriods } from '../../connection/grace-periods.ts';
import type { Log } from '../../support/log.ts';
import { Worklist } from '../../support/worklist.ts';
import { mergeDemand, SEVERAL, type Demand, type ListenAdapter } from './adapter.ts';

/**
 * Reports to the adapter which exact names this node's clients subscribe to. The audiences already hold all
 * subscriptions, so nothing is kept here for a name that no listener matches.
 */
export class Demands implements AudienceObserver {
  readonly #audiences: Audiences;
  readonly #adapter: ListenAdapter;
  readonly #listened = new SelectorIndex<object>();
  readonly #reported = new Map<string, Demand>();
  /** By name: the demand of subscribers who have dropped out, and may be back in a moment. */
  readonly #grace = new GracePeriods<Demand>((_demand, name) => this.#changed.add(name));
  readonly #changed: Worklist<string>;

  constructor(audiences: Audiences, adapter: ListenAdapter, log: Log) {
    this.#changed = new Worklist(
      (selector) => this.#report(selector),
      log,
      () => audiences.selectors(),
    );
    this.#audiences = audiences;
    this.#adapter = adapter;
  }

  onListened(selector: string, isListened: boolean): void {
    if (isListened) this.#listened.set(selector, this);
    else this.#listened.delete(selector);
    if (hasWildcard(selector)) this.#changed.addAll();
    else this.#changed.add(selector);
  }

  onJoin({ action: { name } }: AudienceMember): void {
    if (this.#isListenedFor(name)) this.#changed.add(name);
  }

  onLeave({ action: { name }, connection }: AudienceMember, reason: EndReason): void {
    if (!this.#reported.has(name)) return;
    if (reason === 'dropped') this.#grace.start(name, mergeDemand(this.#grace.get(name), connection.clientId));
    this.#changed.add(name);
  }

  close(): void {
    this.#grace.close();
    this.#changed.close();
  }

  #isListenedFor(selector: string): boolean {
    return this.#listened.size > 0 && !hasWildcard(selector) && this.#listened.match(selector).length > 0;
  }

  #report(selector: string): void {
    const demand = this.#isListenedFor(selector) ? this.#demandFor(selector) : undefined;
    if (demand === this.#reported.get(selector)) return;
    if (demand === undefined) this.#reported.delete(selector);
    else this.#reported.set(selector, demand);
    this.#adapter.setDemand(selector, demand);
  }

  #demandFor(name: string): Demand | undefined {
    let demand = this.#grace.get(name);
    for (const { connection } of this.#audiences.get(name)?.members() ?? []) {
      demand = mergeDemand(demand, connection.clientId);
      if (demand === SEVERAL) break;
    }
    return demand;
  }
}
