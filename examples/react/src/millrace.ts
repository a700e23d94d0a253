import { createClient } from 'millrace/client';
import { typedHooks } from 'millrace/react';

interface Polls {
  records: { 'polls/*': { [choice: string]: number } };
  events: { 'cheers/*': { from: string } };
  presence: { 'polls/*': { name: string } };
}

export const client = createClient<Polls>(`${location.origin.replace(/^http/, 'ws')}/millrace`);
export const { useEvent, usePresence, useRecord, useStatus } = typedHooks<Polls>();
