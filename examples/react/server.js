// Runs Vite's development server, with a node on the same port under /millrace. PORT changes the port.
import { createServer } from 'millrace';
import { createServer as createVite } from 'vite';

const port = Number(process.env.PORT ?? 6040);
const vite = await createVite({ root: import.meta.dirname, server: { host: '127.0.0.1', port, strictPort: true } });

await createServer({ data: false }).attach(vite.httpServer, { path: '/millrace' });
await vite.listen();
console.log(`Open ${vite.resolvedUrls.local[0]} in two tabs`);
