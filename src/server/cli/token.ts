import type { Command } from 'commander';
import { MillraceError, quote } from '../../protocol/errors.ts';
import type { JwtSettings } from '../config/auth.ts';
import { isInexact, parseWithNumbers } from '../json/json-numbers.ts';
import { invalidOption, variable } from './arguments.ts';
import { DEFAULT_CONFIG_FILE, loadConfig } from './config-file.ts';
import { examples } from './terminal.ts';

interface TokenFlags {
  claims?: string;
  expires: string;
  secret?: string;
  config?: string;
}

const UNIT_SECONDS: Record<string, number> = { s: 1, m: 60, h: 3600, d: 86_400 };

export function addToken(program: Command): void {
  program
    .command('token')
    .summary('sign a JWT')
    .description('Print a JWT for a user, signed with HS256, that a node with the same auth.jwt.secret admits.')
    .argument('<user>', 'the id of the user, which becomes "sub"')
    .option('--claims <json>', 'further claims, as a JSON object')
    .option('--expires <time>', 'how long it is valid, such as 90s, 15m, 12h or 30d, or "never"', '1h')
    .option('--secret <secret>', 'the secret (default: $MILLRACE_SECRET, or that of the config file)')
    .option('--config <file>', `where to find the secret, issuer and audience (default: ${DEFAULT_CONFIG_FILE})`)
    .addHelpText('after', examples('token ada', `token prices --claims '{"role": "feed"}' --expires 30d`))
    .action(token);
}

async function token(user: string, flags: TokenFlags): Promise<void> {
  if (user === '') throw invalidOption('The id of the user must not be empty');
  const claims = parseClaims(flags.claims ?? '{}');
  const seconds = parseLifetime(flags.expires);
  const { secret, issuer, audience } = await findSettings(flags);

  const { SignJWT } = await import('jose/jwt/sign');
  const iat = Math.floor(Date.now() / 1000);
  const exp = seconds === undefined ? undefined : iat + seconds;
  const payload = { iss: issuer?.[0], aud: audience?.[0], iat, exp, ...claims, sub: user };
  console.log(await new SignJWT(payload).setProtectedHeader({ alg: 'HS256', typ: 'JWT' }).sign(secret!));
}

/** The config file's `auth.jwt`, with any other secret in place of its key, checked as a node would. */
async function findSettings(flags: TokenFlags): Promise<JwtSettings> {
  const { auth } = await loadConfig(flags.config ?? variable('MILLRACE_CONFIG'));
  const jwt = (auth as { jwt?: { secret?: unknown } } | undefined)?.jwt;
  const secret = flags.secret ?? (process.env.MILLRACE_SECRET || jwt?.secret);
  if (secret === undefined) {
    throw invalidOption('There is no secret to sign with: set --secret, MILLRACE_SECRET or auth.jwt.secret');
  }
  const { parseConfig } = await import('../config/config.ts');
  return (parseConfig({ auth: { jwt: { ...jwt, jwksUrl: undefined, secret } } }).auth as { jwt: JwtSettings }).jwt;
}

function parseClaims(text: string): object {
  const problem = `--claims must be a JSON object such as '{"role": "admin"}', not ${quote(text)}`;
  let claims: unknown;
  try {
    claims = parseWithNumbers(text, isInexact, (number) => {
      throw invalidOption(`The number ${quote(number)} in --claims would be rounded: write it as a string`);
    });
  } catch (cause) {
    throw cause instanceof MillraceError ? cause : invalidOption(problem, cause);
  }
  if (typeof claims !== 'object' || claims === null || Array.isArray(claims)) throw invalidOption(problem);
  return claims;
}

function parseLifetime(text: string): number | undefined {
  if (text === 'never') return undefined;
  const [, count, unit] = /^([1-9]\d{0,8}) ?([smhd])$/.exec(text.trim()) ?? [];
  if (!unit)
    throw invalidOption(`--expires must be a time such as 90s, 15m, 12h or 30d, or "never", not ${quote(text)}`);
  return Number(count) * UNIT_SECONDS[unit]!;
}
