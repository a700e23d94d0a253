const assert = require('node:assert/strict');
const { createServer, MillraceError } = require('millrace');
const { createClient } = require('millrace/client');

async function main() {
  assert.equal((await import('millrace/client')).MillraceError, MillraceError);
  const server = createServer({ port: 0, data: false });
  const client = createClient((await server.listen()).url);
  assert.equal(await client.records.set('doc/1', 'required'), 1);
  await client.close();
  await server.close();
  console.log('passed');
}

void main();
