// A Millrace node with default settings, plus the `ServerSetup` that its argument holds as JSON.
import { createServer } from 'millrace';
import type { ServerSetup } from './contender.ts';

const { options, module } = JSON.parse(process.argv[2]!) as ServerSetup;
const imported = module === undefined ? {} : ((await import(module)) as { default: object }).default;

const server = createServer({
  host: '127.0.0.1',
  port: 0,
  data: false,
  log: { level: 'warn' },
  ...options,
  ...imported,
});
const { url } = await server.listen();
console.log(url);
