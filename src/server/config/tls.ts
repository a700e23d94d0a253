import { createPrivateKey, X509Certificate } from 'node:crypto';
import * as v from 'valibot';
import { messageOf } from '../../protocol/errors.ts';
import { section, text } from './schema.ts';

export interface TlsOptions {
  /** In PEM: the node's certificate, followed by any intermediate ones. */
  readonly cert: string | Uint8Array;
  /** Its private key, in PEM. */
  readonly key: string | Uint8Array;
  /** For a key that is encrypted. */
  readonly passphrase?: string;
}

/** The option `tls`, checked. */
export interface Certificate {
  readonly cert: string;
  readonly key: string;
  readonly passphrase?: string | undefined;
}

// No message quotes its input, which may be the key.
const pem = (label: string) =>
  v.pipe(
    v.union([v.string(), v.instance(Uint8Array)], 'must be a string or a Buffer'),
    v.transform((input) => Buffer.from(input).toString()),
    v.includes(`${label}-----`, `must be PEM text with a ${label}: for a file, give readFileSync(path)`),
  );

const certificateSchema = v.pipe(
  v.unknown(),
  v.rawTransform(({ dataset: { value }, addIssue, NEVER }): unknown => {
    try {
      return typeof value === 'function' ? value() : value;
    } catch (error) {
      addIssue({ message: `could not be read: ${messageOf(error)}` });
      return NEVER;
    }
  }),
  v.check((input) => !(input instanceof Promise), 'must return { cert, key } at once, not a promise'),
  section({ cert: pem('CERTIFICATE'), key: pem('PRIVATE KEY'), passphrase: v.optional(text) }),
  v.rawCheck(({ dataset, addIssue }) => {
    const message = dataset.typed && !dataset.issues ? flawOf(dataset.value) : undefined;
    if (message) addIssue({ message });
  }),
);

/** If the option is a function, `read` is that function. */
export const tlsSchema = v.lazy((input) => {
  const read = typeof input === 'function' ? input : undefined;
  return v.pipe(
    certificateSchema,
    v.transform((certificate) => ({ ...certificate, read })),
  );
});

function flawOf({ cert, key, passphrase }: Certificate) {
  let certificate;
  try {
    certificate = new X509Certificate(cert);
  } catch (error) {
    return `has a "cert" that cannot be read: ${messageOf(error)}`;
  }
  try {
    if (!certificate.checkPrivateKey(createPrivateKey({ key, passphrase }))) {
      return 'has a "key" that does not belong to the first certificate in "cert"';
    }
  } catch (error) {
    if (!key.includes('ENCRYPTED')) return `has a "key" that cannot be read: ${messageOf(error)}`;
    return `has an encrypted "key", and ${passphrase ? 'the wrong' : 'no'} "passphrase"`;
  }
  try {
    // Loaded on demand, since most nodes do not use TLS.
    process.getBuiltinModule('node:tls').createSecureContext({ cert, key, passphrase });
    return undefined;
  } catch (error) {
    return `cannot be used: ${messageOf(error)}`;
  }
}
