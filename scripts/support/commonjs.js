import { root, ScriptError } from './shell.js';

/** By the name of the file in `dist/commonjs`. */
const BUNDLES = {
  client: { entry: 'client', platform: 'node', external: ['#msgpackr', 'ws'] },
  // For Jest's jsdom, which takes packages' builds for browsers. That of msgpackr is an ES module, so it is bundled.
  'client-browser': { entry: 'client', platform: 'browser', external: [] },
  react: { entry: 'react', platform: 'browser', external: ['react'] },
};

/** Bundles the client and the hooks for loaders whose `require` cannot load an ES module: Jest, and Node before 22.12. */
export async function bundleCommonJs() {
  const { build } = await import('esbuild');
  const builds = Object.entries(BUNDLES).map(([name, { entry, platform, external }]) =>
    build({
      absWorkingDir: root,
      entryPoints: [`dist/${entry}/index.js`],
      outfile: `dist/commonjs/${name}.cjs`,
      bundle: true,
      format: 'cjs',
      platform: /** @type {import('esbuild').Platform} */ (platform),
      external,
      target: 'es2022',
      logLevel: 'warning',
    }),
  );
  await Promise.all(builds).catch((/** @type {unknown} */ cause) => {
    throw new ScriptError('the CommonJS files could not be bundled: see the errors above', { cause });
  });
}
