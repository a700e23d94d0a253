import { createClient } from 'millrace/client';
import { typedHooks } from 'millrace/react';

interface Polls {
  records: { 'polls/*': { [choice: string]: number } };
  events: { 'cheers/*': { from: string } };
  presence: { 'polls/*': { name: string } };
}

// The offline store keeps the votes that wait for a connection, since Vite reloads the page when its server is back.
export const client = createClient<Polls>(`${location.origin.replace(/^http/, 'ws')}/millrace`, { offline: 'polls' });
export const { useEvent, usePresence, useRecord, useStatus } = typedHooks<Polls>();
