import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { built } from '../bench/child.ts';
import { loadUWebSockets } from '../peers/packages.ts';
import { commandIn, CURRENT_FOLDER, readManifest, RELEASED_FOLDER } from './builds.ts';
import { centrifugo, centrifugoJson } from './centrifugo.ts';
import { certificate } from './certificate.ts';
import { freePort, startProgram, startWithStopSignal, type SystemUnderTest } from './system-under-test.ts';
import { nats } from './nats.ts';
import { zero } from './zero.ts';

/** The caller's own settings must not reach a measured node. */
const UNSET = Object.keys(process.env).flatMap((name) => (name.startsWith('MILLRACE_') ? ['-u', name] : []));

const floor: SystemUnderTest = {
  name: 'floor',
  dialect: 'floor',
  isPeer: false,
  hasSelectors: true,
  start: () => startProgram(built('bin/floor')),
};

const nodeHttp: SystemUnderTest = {
  name: 'node-http',
  dialect: 'node-http',
  isPeer: false,
  isOnlyWhereListed: true,
  hasSelectors: false,
  start: () => startProgram(process.execPath, built('peers/node-http.js')),
};

function millraceIn(folder: string): SystemUnderTest {
  return {
    name: 'millrace',
    dialect: 'millrace',
    isPeer: false,
    hasSelectors: true,
    folder,
    version: () => readManifest(folder).version,
    start({ core = 'native', nodeFlags, tls, workers, ...setup } = {}) {
      if (tls) setup.options = { ...setup.options, tls: { cert: certificate().pem, key: certificate().pem } };
      const command = [...(nodeFlags?.length ? [process.execPath, ...nodeFlags] : []), commandIn(folder)];
      const start = ['start', '--config', built('servers/millrace-config.js')];
      if (workers) start.push('--workers', String(workers));
      const variables = [...UNSET, `MILLRACE_CORE=${core}`, `BENCH_SETUP=${JSON.stringify(setup)}`];
      return startWithStopSignal(setup.profile ? 'SIGUSR2' : 'SIGKILL', ['env', ...variables, ...command, ...start]);
    },
  };
}

const released: SystemUnderTest = {
  ...millraceIn(RELEASED_FOLDER),
  name: 'released',
  isPeer: true,
  prepare: (install) => install('released'),
  version: () => readFileSync(join(RELEASED_FOLDER, '.commit'), 'utf8'),
};

/** A peer that is a script of probes/peers. All of them run on uWebSockets.js. */
function nodePeer(
  name: string,
  script: string,
  packageName: string,
  { hasSelectors, flags = [] }: { hasSelectors: boolean; flags?: readonly string[] },
): SystemUnderTest {
  return {
    name,
    dialect: name,
    isPeer: true,
    hasSelectors,
    async prepare(install) {
      await install('peer-packages');
      loadUWebSockets();
    },
    version: () => readManifest(join(CURRENT_FOLDER, 'probes/peers/node_modules', packageName)).version,
    async start({ needsHttp, tls } = {}) {
      const args = [...flags, ...(needsHttp ? ['--http'] : []), ...(tls ? ['--tls', certificate().file] : [])];
      return startProgram(process.execPath, built(`peers/${script}.js`), String(await freePort()), ...args);
    },
  };
}

export const systems: readonly SystemUnderTest[] = [
  floor,
  nodeHttp,
  millraceIn(CURRENT_FOLDER),
  released,
  nats,
  centrifugo,
  centrifugoJson,
  nodePeer('uwebsockets', 'uwebsockets', 'uWebSockets.js', { hasSelectors: true }),
  nodePeer('uwebsockets-batched', 'uwebsockets', 'uWebSockets.js', { hasSelectors: true, flags: ['--batched'] }),
  nodePeer('deepstream', 'deepstream', '@deepstream/server', { hasSelectors: false }),
  nodePeer('socket.io', 'socket-io', 'socket.io', { hasSelectors: true }),
  zero,
];
