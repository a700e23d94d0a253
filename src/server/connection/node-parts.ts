import type { Config } from '../config/config.ts';
import type { Core } from '../core/core.ts';
import type { FanOut } from '../core/fan-out.ts';
import type { Log } from '../support/log.ts';
import type { Connections } from './connections.ts';
import type { Dispatcher } from './dispatcher.ts';

/** What every feature of a node is built from, besides its own adapter. */
export interface NodeParts {
  readonly config: Config;
  readonly log: Log;
  readonly core: Omit<Core, 'open' | 'stats' | 'destroy'>;
  readonly fanOut: FanOut;
  readonly dispatcher: Dispatcher;
  readonly connections: Connections;
}
