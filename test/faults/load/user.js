import { createClient } from 'millrace/client';

export const ROOM = 'lobby';

/** A client that sits in the room and provides `work` for as long as it lives. */
export class User {
  /** How often it has logged in. */
  connections = 0;

  /** `currentJournal` gives the journal of the round under way. */
  constructor(name, hosts, currentJournal) {
    this.name = name;
    this.client = createClient(hosts.map(({ url }) => url));
    this.client.on('status', (status) => status === 'open' && this.connections++);
    this.client.on('error', (error) => currentJournal().errors.push(`${name}: ${error.code} ${error.message}`));
    this.client.presence.join(ROOM, name);
    this.client.rpc.provide('work', (id) => {
      currentJournal().runs.push(id);
      return id;
    });
  }
}
