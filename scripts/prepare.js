// Makes a clone ready to run: installs and builds whatever is missing or stale, and is silent when nothing is.
import { buildAddon } from './support/addon.js';
import { exclusively } from './support/build-lock.js';
import { installDependencies } from './support/dependencies.js';
import { main } from './support/shell.js';
import { buildTypeScript } from './support/typescript.js';

await main(() =>
  exclusively(async () => {
    await installDependencies();
    await buildAddon();
    await buildTypeScript();
  }),
);
