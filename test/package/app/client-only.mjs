// Talks to the node at the URL given, and prints the addons that this has loaded.
import { createClient } from 'millrace/client';

const client = createClient(process.argv[2]);
await client.events.emit('chat/7', 'hello', { confirm: true });
await client.close();
console.log(JSON.stringify(process.report.getReport().sharedObjects.filter((file) => file.endsWith('.node'))));
