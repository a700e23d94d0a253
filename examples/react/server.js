// Runs Vite's development server, with a node on the same port under /millrace. PORT and DATA change where it listens
// and where the votes are kept.
import { join } from 'node:path';
import { createServer } from 'millrace';
import { createServer as createVite } from 'vite';

const { PORT = '6040', DATA = join(import.meta.dirname, 'data') } = process.env;
const millrace = createServer({ data: DATA });

const vite = await createVite({
  root: import.meta.dirname,
  server: { host: '127.0.0.1', port: Number(PORT), strictPort: true, watch: { ignored: [join(DATA, '**')] } },
  // Vite makes a new HTTP server when it restarts, as after a change to .env, and calls its plugins again.
  plugins: [
    { name: 'millrace', configureServer: ({ httpServer }) => millrace.attach(httpServer, { path: '/millrace' }) },
  ],
});
await vite.listen();
console.log(`Open ${vite.resolvedUrls.local[0]} in two tabs`);
