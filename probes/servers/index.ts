import { built } from '../bench/child.ts';
import { loadUWebSockets } from '../peers/packages.ts';
import { freePort, startProgram, type Contender } from './contender.ts';
import { nats } from './nats.ts';

/** As `npm start` has them: see docs/performance.md. */
const HEAP_FLAGS = ['--max-semi-space-size=4', '--heap-growing-percent=100', '--no-allocation-site-pretenuring'];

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
  start: ({ nodeFlags = [], ...setup } = {}) =>
    startProgram(
      process.execPath,
      ...HEAP_FLAGS,
      ...nodeFlags,
      built('servers/millrace-node.js'),
      JSON.stringify(setup),
    ),
};

/** A peer that is a script of probes/peers. All of them run on uWebSockets.js. */
function nodePeer(name: string, script: string, { hasSelectors }: { hasSelectors: boolean }): Contender {
  return {
    name,
    dialect: name,
    isPeer: true,
    hasSelectors,
    async prepare(install) {
      await install('peer-packages');
      loadUWebSockets();
    },
    start: async () => startProgram(process.execPath, built(`peers/${script}.js`), String(await freePort())),
  };
}

export const contenders: readonly Contender[] = [
  floor,
  millrace,
  nats,
  nodePeer('uwebsockets', 'uwebsockets', { hasSelectors: true }),
  nodePeer('deepstream', 'deepstream', { hasSelectors: false }),
  nodePeer('socket.io', 'socket-io', { hasSelectors: true }),
];
