// Load made by a server's own client library. Its arguments are the server's name, its ports, which clients take in
// turn, and a scenario. It answers with a line of JSON once it has connected, and for each line `COUNT WIDTH` that it
// reads. An empty line cuts a round short.
import { createInterface } from 'node:readline';
import type { Connect } from './library.ts';
import { scenarios } from './scenarios.ts';
import { Tally } from './tally.ts';

export type Scenario = keyof typeof scenarios;

const [server, portList = '', scenario] = process.argv.slice(2);
const ports = portList.split(',').map(Number);
let connected = 0;
// A workload names only servers whose library can play its scenario.
const { connect } = (await import(`./${server}.js`)) as { connect: Connect<never> };
const play = await scenarios[scenario as Scenario](() => connect(ports[connected++ % ports.length]!));
console.log('{}');

async function playRound(round: Tally, count: number, width: number): Promise<void> {
  await play(round, count, width);
  await round.done;
}

let cutShort: (() => void) | undefined;
createInterface({ input: process.stdin })
  .on('close', () => process.exit())
  .on('line', (line) => {
    if (line === '') return cutShort?.();
    const [count = 0, width = 0] = line.split(' ').map(Number);
    const round = new Tally(count);
    const cut = new Promise<void>((resolve) => (cutShort = resolve));
    void Promise.race([playRound(round, count, width), cut]).then(() => console.log(JSON.stringify(round.report())));
  });
