import type { User } from '../../protocol/session.ts';
import { isPrivate, type Config } from '../config/config.ts';
import type { Log } from '../support/log.ts';
import { ThrottledLog } from '../support/throttled-log.ts';
import { withinTime } from '../support/timers.ts';
import { FULL_ACCESS, type AccessHolder, type Identity, type Revocation } from './access.ts';
import { ORDINARY_ACCESS } from './admin-names.ts';
import { LoginError, type Authenticator, type Credentials } from './auth/authenticator.ts';
import { claimedUserOf, describeWithout } from './auth/credentials.ts';
import { LoginQueue } from './auth/login-queue.ts';
import { openAuthenticator } from './auth/open-authenticator.ts';
import { expiryOf, hasExpiryInMs, userOf } from './auth/user.ts';
import { ratesOf } from './rate-limiter.ts';
import { RuleEngine } from './rules/rule-engine.ts';
import { RuledAccess } from './rules/ruled-access.ts';

/** How often a login starts over because its user was reauthorized meanwhile, before the client is told to retry. */
const MAX_ATTEMPTS = 4;
const NO_CREDENTIALS: Credentials = { token: undefined, request: undefined };

/** A connection or an HTTP request whose login is being checked. */
export interface PendingLogin extends AccessHolder {
  readonly isOpen: boolean;
  readonly source: { readonly address?: string | undefined };
}

export async function openAuthority(config: Config, log: Log): Promise<Authority> {
  return new Authority(await openAuthenticator(config, log), config, log);
}

/**
 * Turns credentials into an `Identity`: who the user is, and what they may do. It is independent of the transport, and
 * fails only with a `LoginError`.
 */
export class Authority {
  /** Missing on a node without `auth`. */
  readonly authenticator: Authenticator | undefined;
  readonly #config: Config;
  readonly #ruleEngine: RuleEngine | undefined;
  readonly #queue: LoginQueue;
  readonly #refusals: ThrottledLog;
  readonly #failures: ThrottledLog;
  readonly #log: Log;
  #hasWarnedOfExpiry = false;
  /** For each check under way, whose user is not yet known, the revocations since it began. */
  readonly #inFlight = new Set<Map<string, Revocation['type']>>();

  constructor(authenticator: Authenticator | undefined, config: Config, log: Log) {
    this.authenticator = authenticator;
    this.#config = config;
    this.#ruleEngine = config.rules && new RuleEngine(config.rules, config.limits.ruleMs, log);
    this.#queue = new LoginQueue(config.limits);
    this.#refusals = new ThrottledLog(log, 'info');
    this.#failures = new ThrottledLog(log, 'error');
    this.#log = log;
  }

  /** The identity of a user whom there is no need to authenticate. */
  identityOf(user: User, holder: AccessHolder, isAdmin: boolean = isPrivate(this.#config)): Identity {
    const baseAccess = isAdmin ? FULL_ACCESS : ORDINARY_ACCESS;
    const access = this.#ruleEngine ? new RuledAccess(this.#ruleEngine, user, holder, baseAccess) : baseAccess;
    try {
      return { user, access, isAdmin, expiresAt: expiryOf(user), rates: ratesOf(user, this.#config.limits) };
    } catch (error) {
      throw this.#loginErrorFor(error, NO_CREDENTIALS);
    }
  }

  /**
   * Checks `credentials`, and calls `adopt` unless `pending` has closed. `adopt` is a synchronous callback so that no
   * revocation can arrive between the last check for revocations and the moment the login becomes revocable.
   */
  async admit(credentials: Credentials, pending: PendingLogin, adopt: (identity: Identity) => void): Promise<void> {
    for (let attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
      const isSettled = await this.#queue.run(async () => !pending.isOpen || this.#try(credentials, pending, adopt));
      if (isSettled) return;
    }
    throw new LoginError("The user's access keeps changing: try again later", 'UNAVAILABLE');
  }

  /** Applies a revocation to the checks that are under way. */
  revokePending({ type, userId }: Revocation): void {
    for (const revoked of this.#inFlight) if (revoked.get(userId) !== 'disconnect') revoked.set(userId, type);
  }

  /** Resolves with false if the user was reauthorized during the check, which must then be repeated. */
  async #try(credentials: Credentials, pending: PendingLogin, adopt: (identity: Identity) => void): Promise<boolean> {
    const revoked = new Map<string, Revocation['type']>();
    const abandon = new AbortController();
    let userId: string | undefined;
    this.#inFlight.add(revoked);
    try {
      const checking = this.#authenticate(credentials, abandon.signal);
      const { user, isAdmin } = await withinTime(checking, this.#config.limits.loginMs / 2, 'half of limits.loginMs');
      userId = user.id;
      if (revoked.get(user.id) === 'disconnect') throw new LoginError('The user was disconnected', 'DENIED');
      if (revoked.has(user.id)) return false;
      if ((expiryOf(user) ?? Infinity) <= Date.now()) throw new LoginError('The token has expired');
      if (pending.isOpen) adopt(this.identityOf(user, pending, isAdmin));
      return true;
    } catch (error) {
      abandon.abort();
      const loginError = this.#loginErrorFor(error, credentials);
      if (loginError.code !== 'UNAVAILABLE') {
        const fields = { user: userId ?? claimedUserOf(credentials), address: pending.source.address };
        this.#refusals.write(fields, `Refused a login: ${loginError.message}`);
      }
      throw loginError;
    } finally {
      this.#inFlight.delete(revoked);
    }
  }

  async #authenticate(credentials: Credentials, signal: AbortSignal): Promise<{ user: User; isAdmin: boolean }> {
    const user = userOf(await this.authenticator!.claimsOf(credentials, signal));
    if (!this.#hasWarnedOfExpiry && hasExpiryInMs(user)) {
      this.#hasWarnedOfExpiry = true;
      this.#log.warn({ user: user.id }, 'An "exp" seems to be in milliseconds, so its login never ends: give seconds');
    }
    try {
      return { user, isAdmin: (await this.#config.admin?.({ user })) === true };
    } catch (error) {
      const failure = describeWithout(credentials, error);
      this.#failures.write({ user: user.id, failure }, 'The function "admin" failed, so the user is not one');
      return { user, isAdmin: false };
    }
  }

  #loginErrorFor(error: unknown, credentials: Credentials): LoginError {
    if (error instanceof LoginError) return error;
    this.#failures.write({ failure: describeWithout(credentials, error) }, 'A login could not be checked');
    return new LoginError("The login could not be checked: see the node's log, or try again later", 'UNAVAILABLE');
  }
}
