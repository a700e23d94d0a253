import type { Backbone } from './backbone/backbone.ts';
import type { Config } from './config/config.ts';
import type { Connections } from './connection/connections.ts';
import type { Dispatcher } from './connection/dispatcher.ts';
import type { FanOut } from './core/fan-out.ts';
import type { Log } from './support/log.ts';

/** What every feature of a node is built from. */
export interface NodeParts {
  readonly config: Config;
  readonly log: Log;
  readonly backbone: Backbone;
  readonly fanOut: FanOut;
  readonly dispatcher: Dispatcher;
  readonly connections: Connections;
}
