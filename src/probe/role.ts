import type { Client } from '../client/index.ts';
import type { Clock } from './clock.ts';
import type { Meter } from './meter.ts';
import type { Load, RunOrder } from './settings.ts';
import type { Target } from './target.ts';

/** What a role works with during one run. */
export interface Stage {
  readonly probeId: string;
  readonly order: RunOrder;
  readonly load: Load;
  readonly control: Client;
  /** Connected. */
  readonly target: Target;
  readonly meter: Meter;
  readonly clock: Clock;
  /** Aborts when the run ends, however it ends. */
  readonly signal: AbortSignal;
}

/** Gets ready, and resolves with the function that does the work of the run. */
export type Role = (stage: Stage) => Promise<() => Promise<void>>;
