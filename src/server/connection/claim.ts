import type { MillraceError } from '../../protocol/errors.ts';
import type { Action } from '../access/access.ts';
import type { Actor, Claimant } from '../backbone/claimant.ts';
import type { Connection, Ending, Registration } from './connection.ts';

/** A registration that is a claim on the backbone, and keeps its client told of how that stands. */
export abstract class Claim implements Registration, Claimant {
  readonly connection: Connection;
  readonly id: number;
  readonly action: Action;

  constructor(connection: Connection, id: number, action: Action) {
    this.connection = connection;
    this.id = id;
    this.action = action;
  }

  get actor(): Actor {
    return this.connection;
  }

  abstract release(ending: Ending): void;

  onLive(): void {
    this.connection.ok(this.id);
  }

  onStale(): void {
    this.connection.stale(this.id);
  }

  onRefused(error: MillraceError): void {
    this.connection.revoke(this.id, error);
  }
}
