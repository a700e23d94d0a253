import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { built } from '../bench/child.ts';

let made: { file: string; pem: string } | undefined;

/** A P-256 key and its self-signed certificate for 127.0.0.1, in one PEM file. All servers of a run get the same. */
export function certificate(): { file: string; pem: string } {
  if (made) return made;
  const request = 'req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=bench -keyout -';
  const args = [...request.split(' '), '-addext', 'subjectAltName=IP:127.0.0.1'];
  made = { file: built('certificate.pem'), pem: execFileSync('openssl', args, { encoding: 'utf8', stdio: 'pipe' }) };
  writeFileSync(made.file, made.pem);
  return made;
}
