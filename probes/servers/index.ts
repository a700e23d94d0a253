import { readFileSync } from 'node:fs';
import { built } from '../bench/child.ts';
import { loadUWebSockets } from '../peers/packages.ts';
import { freePort, startProgram, type Contender } from './contender.ts';
import { nats } from './nats.ts';

const CLI = built('../../dist/server/cli/main.js');
/** The caller's own settings must not reach a measured node. */
const UNSET = Object.keys(process.env).flatMap((name) => (name.startsWith('MILLRACE_') ? ['-u', name] : []));

const floor: Contender = {
  name: 'floor',
  dialect: 'floor',
  isPeer: false,
  hasSelectors: true,
  start: () => startProgram(built('bin/floor')),
};

const millrace: Contender = {
  name: 'millrace',
  dialect: 'millrace',
  isPeer: false,
  hasSelectors: true,
  version: () => versionIn('.'),
  start({ nodeFlags, ...setup } = {}) {
    const command = nodeFlags?.length ? [process.execPath, ...nodeFlags, CLI] : [CLI];
    const start = ['start', '--config', built('servers/millrace-config.js')];
    return startProgram('env', ...UNSET, `BENCH_SETUP=${JSON.stringify(setup)}`, ...command, ...start);
  },
};

/** A peer that is a script of probes/peers. All of them run on uWebSockets.js. */
function nodePeer(
  name: string,
  script: string,
  packageName: string,
  { hasSelectors }: { hasSelectors: boolean },
): Contender {
  return {
    name,
    dialect: name,
    isPeer: true,
    hasSelectors,
    async prepare(install) {
      await install('peer-packages');
      loadUWebSockets();
    },
    version: () => versionIn(`probes/peers/node_modules/${packageName}`),
    async start({ needsHttp } = {}) {
      const flags = needsHttp ? ['--http'] : [];
      return startProgram(process.execPath, built(`peers/${script}.js`), String(await freePort()), ...flags);
    },
  };
}

/** `folder` is relative to the project's root. */
function versionIn(folder: string): string {
  return (JSON.parse(readFileSync(built(`../../${folder}/package.json`), 'utf8')) as { version: string }).version;
}

export const contenders: readonly Contender[] = [
  floor,
  millrace,
  nats,
  nodePeer('uwebsockets', 'uwebsockets', 'uWebSockets.js', { hasSelectors: true }),
  nodePeer('deepstream', 'deepstream', '@deepstream/server', { hasSelectors: false }),
  nodePeer('socket.io', 'socket-io', 'socket.io', { hasSelectors: true }),
];
