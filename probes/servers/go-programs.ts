// The peers that are written in Go. probes/prepare.js builds them, at the versions in probes/peers/go-programs.json.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { built } from '../bench/child.ts';
import { CURRENT_FOLDER } from './builds.ts';

export function goProgram(name: 'centrifugo' | 'nats-server'): { path: string; version: string } {
  const list = readFileSync(join(CURRENT_FOLDER, 'probes/peers/go-programs.json'), 'utf8');
  const pinned = JSON.parse(list) as Record<typeof name, { version: string }>;
  return { path: built(`bin/${name}`), version: pinned[name].version };
}
