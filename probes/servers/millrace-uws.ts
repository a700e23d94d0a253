// A measured node, attached to an app of uWebSockets.js.
import { createServer, type ServerOptions } from 'millrace';
import { listen, loadUWebSockets } from '../peers/packages.ts';
import config from './millrace-config.ts';

const app = loadUWebSockets().App();
await createServer(config as ServerOptions).attach(app, { path: '/' });
listen(app);
