// The start of the store's own file in a split bundle. esbuild orders the modules that both files share by their distance from
// this one. Importing only the client and the store keeps them in their usual order, which compresses 400 bytes better.

import { Client } from '../client.ts';
import type { OfflineStorage } from './storage.ts';
import { OfflineStore } from './store.ts';

export function startStore(
  offline: string | OfflineStorage,
  client: Client,
  url: string | readonly string[],
): OfflineStore {
  return new OfflineStore(offline, Client.partsOf(client), url);
}
