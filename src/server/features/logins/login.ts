import { setTimeout as sleep } from 'node:timers/promises';
import { encodeRenewed } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { LoginInfo } from '../../../protocol/session.ts';
import type { Access, Identity } from '../../access/access.ts';
import { LoginError, type Credentials } from '../../access/auth/authenticator.ts';
import type { Authority } from '../../access/authority.ts';
import { RateLimiter, type Rates } from '../../access/rate-limiter.ts';
import type { CloseReasonName } from '../../connection/close-reasons.ts';
import { compose, type Connection } from '../../connection/connection.ts';
import { IndexedSet, type Indexed } from '../../support/indexed-set.ts';
import { recheckRegistrations } from './recheck.ts';

/**
 * How long a registration may stay undecided after a revocation. With the time that the revocation takes to reach this
 * node, that stays within 1 s.
 */
const RECHECK_GRACE_MS = 750;
/** The least time between refreshes, each of which may cost a webhook's call and a check of every registration. */
const MIN_REFRESH_INTERVAL_MS = 100;
/** Expiry goes by the wall clock and timers do not, so a long wait is taken in steps. */
const MAX_EXPIRY_STEP_MS = 3_600_000;

const NO_ACCESS: Access = { key: Symbol(), check: refuseEnded, isKnownToAllow: () => false, checkWrite: refuseEnded };

/** One connection's right to act for its user, from `Welcome` until it expires, is revoked or the connection ends. */
export class Login implements Indexed {
  index = -1;
  readonly #connection: Connection;
  readonly #authority: Authority;
  readonly #loginsByUser: LoginsByUser;
  /** Missing on a node without `auth`. */
  #credentials: Credentials | undefined;
  #expiresAt: number | undefined;
  #expiry: NodeJS.Timeout | undefined;
  #refreshedAt: number | undefined;
  /** Set while the credentials are checked again. Never rejects. */
  #recheck: Promise<void> | undefined;

  constructor(connection: Connection, authority: Authority, loginsByUser: LoginsByUser) {
    this.#connection = connection;
    this.#authority = authority;
    this.#loginsByUser = loginsByUser;
  }

  begin(identity: Identity, credentials: Credentials | undefined): void {
    this.#loginsByUser.add(identity.user.id, this);
    this.#adopt(identity, credentials);
  }

  release(): void {
    clearTimeout(this.#expiry);
    this.#loginsByUser.delete(this.#connection.user.id, this);
  }

  /** Continues on a new token. If that is refused, the login stays as it was. */
  async refresh(token: string | undefined): Promise<void> {
    if (!this.#credentials) return;
    const early = (this.#refreshedAt ?? -Infinity) + MIN_REFRESH_INTERVAL_MS - performance.now();
    if (early > 0) await sleep(early);
    this.#refreshedAt = performance.now();

    const connection = this.#connection;
    const credentials = { ...this.#credentials, token };
    await this.#authority.admit(credentials, connection, (identity) => {
      // The old token still vouches for the registrations, so slow rules need not interrupt them.
      const validMs = Math.min((this.#expiresAt ?? Infinity) - Date.now(), connection.limits.ruleMs);
      this.#renew(identity, credentials);
      void recheckRegistrations(connection, Math.max(RECHECK_GRACE_MS, validMs));
    });
  }

  /** Checks the credentials and every registration again. Until there is an outcome, the client's new actions wait. */
  async reauthorize(): Promise<void> {
    const connection = this.#connection;
    // A check that is under way starts over by itself.
    const recheck = (this.#recheck ??= this.#checkAgain());
    connection.access = {
      key: Symbol(),
      check: (action) => recheck.then(() => connection.access.check(action)),
      isKnownToAllow: () => false,
      checkWrite: (name, change) => recheck.then(() => connection.access.checkWrite(name, change)),
    };
    await Promise.all([recheckRegistrations(connection, RECHECK_GRACE_MS), recheck]);
  }

  /** Closes the connection. Any of its actions that are still undecided will be refused. */
  end(reason: CloseReasonName, detail?: string): void {
    this.#connection.access = NO_ACCESS;
    this.#connection.close(reason, detail);
  }

  /**
   * Checks the credentials, and replaces the connection's access. It never does so synchronously, because `reauthorize`
   * sets a placeholder access after this call, which must not overwrite the real one.
   */
  async #checkAgain(): Promise<void> {
    const connection = this.#connection;
    const credentials = this.#credentials;
    // A refresh may overtake this check, which then is ignored.
    const isCurrent = () => connection.isOpen && this.#credentials === credentials;
    const adopt = (identity: Identity): void => {
      if (isCurrent()) this.#renew(identity, credentials);
    };
    try {
      if (credentials) await this.#authority.admit(credentials, connection, adopt);
      else await Promise.resolve().then(() => adopt(this.#authority.identityOf(connection.user, connection)));
    } catch (error) {
      const refusal = error as LoginError;
      // The client may have better credentials by now, so it is free to try them.
      if (isCurrent()) this.end(refusal.code === 'UNAVAILABLE' ? 'loginFailed' : 'loginLapsed', refusal.message);
    }
    if (!connection.isOpen) connection.access = NO_ACCESS;
  }

  #renew(identity: Identity, credentials: Credentials | undefined): void {
    if (identity.user.id !== this.#connection.user.id) {
      throw new LoginError('The credentials are those of another user, who needs a client of their own');
    }
    this.#adopt(identity, credentials);
    this.#connection.send(encodeRenewed(compose(), loginInfoOf(identity)));
  }

  #adopt(identity: Identity, credentials: Credentials | undefined): void {
    const { user, rates, expiresAt } = identity;
    this.#expiresAt = expiresAt;
    this.#credentials = credentials;
    this.#recheck = undefined;
    this.#connection.setIdentity(identity, rates && this.#loginsByUser.rateLimiterOf(user.id, rates));
    clearTimeout(this.#expiry);
    if (expiresAt !== undefined) this.#expireAt(expiresAt);
  }

  #expireAt(time: number): void {
    const check = () => (Date.now() < time ? this.#expireAt(time) : this.end('loginLapsed'));
    this.#expiry = setTimeout(check, Math.max(1, Math.min(time - Date.now(), MAX_EXPIRY_STEP_MS))).unref();
  }
}

/**
 * The identity as it is sent to the client. Expiry is a duration and not a date, since the client's clock may be wrong.
 */
export function loginInfoOf({ user, isAdmin, expiresAt }: Identity): LoginInfo {
  if (expiresAt === undefined) return { user, isAdmin };
  const expiresInMs = Math.max(0, Math.min(Math.floor(expiresAt - Date.now()), Number.MAX_SAFE_INTEGER));
  return { user, isAdmin, expiresInMs };
}

function refuseEnded(): never {
  throw new MillraceError('UNAUTHENTICATED', 'The login has ended');
}

interface UserEntry {
  readonly logins: IndexedSet<Login>;
  rateLimiter: RateLimiter | undefined;
  removal: NodeJS.Timeout | undefined;
}

/** A node's logins by user, and what the logins of one user share. */
export class LoginsByUser {
  readonly #users = new Map<string, UserEntry>();

  userIds(): string[] {
    return [...this.#users.keys()];
  }

  loginsOf(userId: string): Login[] {
    return [...(this.#users.get(userId)?.logins.items ?? [])];
  }

  add(userId: string, login: Login): void {
    const entry = this.#users.get(userId);
    clearTimeout(entry?.removal);
    if (entry) entry.logins.add(login);
    else this.#users.set(userId, { logins: new IndexedSet(login), rateLimiter: undefined, removal: undefined });
  }

  /** The user must have a login. The latest rates hold for all who share the rate limiter. */
  rateLimiterOf(userId: string, rates: Rates): RateLimiter {
    const rateLimiter = (this.#users.get(userId)!.rateLimiter ??= new RateLimiter());
    rateLimiter.setRates(rates);
    return rateLimiter;
  }

  delete(userId: string, login: Login): void {
    const entry = this.#users.get(userId)!;
    entry.logins.delete(login);
    if (entry.logins.items.length > 0) return;
    // The entry is kept until its rate limiter has refilled, or reconnecting would reset the limit.
    const ms = entry.rateLimiter?.msUntilFull ?? 0;
    if (ms > 0) entry.removal = setTimeout(() => this.#users.delete(userId), ms).unref();
    else this.#users.delete(userId);
  }
}
