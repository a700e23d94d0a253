import { Dice } from './dice.js';
import * as edgeFaults from './faults/edges.js';
import * as linkFaults from './faults/links.js';
import * as nodeFaults from './faults/nodes.js';
import * as redisFaults from './faults/redis.js';
import { Load } from './load/load.js';
import { Rig } from './rig/rig.js';
import { Round } from './round.js';

/** Each takes a `Round`, does its damage, checks that it took effect, and mends it. */
export const FAULTS = { ...nodeFaults, ...redisFaults, ...edgeFaults, ...linkFaults };

const SHOWN_LOG_CHARACTERS = 1500;

/**
 * Starts a rig and plays the faults named, again and again and each time in a new order, until the caller stops asking.
 * Yields each round's `fault` and `counts`, and the `rig`. The seed fixes every choice, but not how processes interleave.
 */
export async function* playSchedule({ seed, faults, sparesHosts = false }) {
  const rig = new Rig();
  let load;
  try {
    await rig.start({ hasSentinels: faults.includes('failOver'), sparesHosts });
    load = new Load(rig.hosts, seed);
    const order = new Dice(seed, 'order');
    for (let number = 1; ;) {
      for (const fault of order.shuffle(faults)) {
        const round = new Round(rig, load, new Dice(seed, number));
        const counts = await round.play(number, FAULTS[fault]).catch((cause) => {
          const logs = rig.hosts.map(({ name, log }) => `The log of ${name}:\n${log.slice(-SHOWN_LOG_CHARACTERS)}`);
          throw new Error([`Seed ${seed}, round ${number}, ${fault}: ${cause.message}`, ...logs].join('\n'), { cause });
        });
        for (const host of rig.hosts) host.forgetLog();
        number++;
        yield { fault, counts, rig };
      }
    }
  } finally {
    await Promise.all([load?.stop(), rig.stop()]);
  }
}
