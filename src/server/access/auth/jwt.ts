import { JOSEError, type JWTClaimValidationFailed } from 'jose/errors';
import { jwtVerify, type JWTVerifyGetKey, type JWTVerifyOptions } from 'jose/jwt/verify';
import type { JwtSettings } from '../../config/auth.ts';
import type { Log } from '../../support/log.ts';
import { LoginError, type Authenticator, type Credentials } from './authenticator.ts';
import { RemoteKeys } from './remote-keys.ts';

// The kind of key decides which algorithms are accepted. The token's header never does.
const SECRET_ALGORITHMS = ['HS256', 'HS384', 'HS512'];
const PUBLIC_ALGORITHMS = 'RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA Ed25519'.split(' ');

/** What RFC 7518, section 3.2, asks of a key for HS256. */
const STRONG_SECRET_BYTES = 32;
/** How far the issuer's clock may be ahead, for `nbf`. Expiry is checked again, exactly, with every kind of login. */
const TOLERANCE_SECONDS = 5;

export class JwtAuthenticator implements Authenticator {
  readonly needsRequest = false;
  readonly #getKey: JWTVerifyGetKey;
  readonly #options: JWTVerifyOptions;
  readonly #requiredClaims: readonly [name: string, accepted: readonly unknown[]][];

  constructor({ secret, jwksUrl, staleKeysMs, issuer, audience, claims }: JwtSettings, loginMs: number, log: Log) {
    const keys = jwksUrl && new RemoteKeys(jwksUrl, staleKeysMs, loginMs, log);
    this.#getKey = keys ? (header, token) => keys.find(header, token) : () => secret!;
    this.#requiredClaims = Object.entries(claims);
    const algorithms = secret ? SECRET_ALGORITHMS : PUBLIC_ALGORITHMS;
    this.#options = { algorithms, issuer, audience, clockTolerance: TOLERANCE_SECONDS };
    if (secret && secret.length < STRONG_SECRET_BYTES) {
      log.warn('auth.jwt.secret has under %d bytes: one token may be enough to guess it', STRONG_SECRET_BYTES);
    }
  }

  async claimsOf({ token }: Credentials): Promise<unknown> {
    if (!token) throw new LoginError('This node needs a token');
    const { payload } = await jwtVerify(token, this.#getKey, this.#options).catch((error: unknown) => {
      throw error instanceof JOSEError ? new LoginError(`The token ${flawOf(error)}`) : error;
    });
    const sub: unknown = payload.sub ?? '';
    if (sub === '') throw new LoginError('The token has no "sub" to name its user');
    if (typeof sub !== 'string') throw new LoginError('The token\'s "sub" must be a string, such as "42"');
    for (const [name, accepted] of this.#requiredClaims) {
      const values: unknown[] = [payload[name]].flat();
      if (!values.some((value) => accepted.includes(value))) throw new LoginError(`The token ${claimFlaw(name)}`);
    }
    return { ...payload, id: sub };
  }
}

// Describes the error in our own words, because some of jose's messages quote the token's header.
function flawOf(error: JOSEError): string {
  switch (error.code) {
    case 'ERR_JWT_EXPIRED':
      return 'has expired';
    case 'ERR_JWT_CLAIM_VALIDATION_FAILED':
      return claimFlaw((error as JWTClaimValidationFailed).claim);
    case 'ERR_JOSE_ALG_NOT_ALLOWED':
      return 'is not signed with an algorithm that this node accepts';
    case 'ERR_JWS_SIGNATURE_VERIFICATION_FAILED':
      return 'has a wrong signature';
    default:
      return 'is not a signed JWT';
  }
}

function claimFlaw(name: string): string {
  return `has a missing or unacceptable "${name}" claim`;
}
