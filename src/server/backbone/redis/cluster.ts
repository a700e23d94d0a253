import type { Config } from '../../config/config.ts';
import type { Log } from '../../support/log.ts';
import { Boards } from './boards.ts';
import { Breaks } from './breaks.ts';
import { Bus } from './bus.ts';
import { Claims } from './claims.ts';
import { Lease } from './lease.ts';

/** What the Redis backbone of every feature is built from. */
export class Cluster {
  readonly config: Config;
  readonly bus: Bus;
  readonly lease: Lease;
  readonly breaks: Breaks;
  readonly claims: Claims;
  readonly boards: Boards;

  /** Nothing connects before `lease.take()`. */
  constructor(redis: string | object, config: Config, log: Log) {
    this.config = config;
    this.bus = new Bus(config.prefix);
    this.lease = new Lease(this.bus, redis, log);
    this.breaks = new Breaks(this.bus);
    this.claims = new Claims(this.bus);
    this.boards = new Boards(this.bus);
  }
}
