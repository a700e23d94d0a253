// Millrace on each of its transports.
import { built } from '../bench/child.ts';
import { loadUWebSockets } from '../peers/packages.ts';
import { freePort, startProgram, type SystemUnderTest } from './system-under-test.ts';
import { relayed, type RelayedServer } from './relay.ts';

export function transportsOf(millrace: SystemUnderTest): SystemUnderTest[] {
  return [
    millrace,
    { ...millrace, name: `${millrace.name}-tls` },
    { ...onUws(millrace), name: `${millrace.name}-uws` },
    { ...millrace, name: `${millrace.name}-wasm`, start: (setup) => millrace.start({ ...setup, core: 'wasm' }) },
  ];
}

export function withAndWithoutCompression(millrace: SystemUnderTest): SystemUnderTest<RelayedServer>[] {
  const compressing = () => ({ offersCompression: true, options: { compression: true } });
  return [relayed(millrace.name, millrace), relayed(`${millrace.name}-deflate`, millrace, compressing)];
}

/** The flags that give an embedded node the heap that `millrace start` sets up for itself. */
const HEAP_FLAGS = ['--max-semi-space-size=4', '--heap-growing-percent=100', '--no-allocation-site-pretenuring'];

export function onUws(millrace: SystemUnderTest): SystemUnderTest {
  return {
    ...millrace,
    async prepare(install) {
      await millrace.prepare?.(install);
      await install('peer-packages');
      loadUWebSockets();
    },
    async start(setup = {}) {
      const script = [built('servers/millrace-uws.js'), String(await freePort())];
      return startProgram(
        'env',
        `BENCH_SETUP=${JSON.stringify(setup)}`,
        `BENCH_BUILD=${millrace.folder}`,
        process.execPath,
        ...HEAP_FLAGS,
        ...script,
      );
    },
  };
}
