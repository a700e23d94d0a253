// Gives a node the V8 settings that the published figures assume (see docs/deployment.md), from inside its
// process. A flag that Node was started with wins.

import { executionAsyncResource } from 'node:async_hooks';
import { Socket } from 'node:net';
import { constants, PerformanceObserver, type NodeGCPerformanceDetail } from 'node:perf_hooks';
import { getHeapSpaceStatistics, getHeapStatistics, setFlagsFromString } from 'node:v8';

/** The young generation is two semi-spaces of this size. */
const SEMI_SPACE_BYTES = 4 * 2 ** 20;

/** By how many percent the old generation may grow between full collections, when it fills fast and when slowly. */
const FAST_GROWTH = 100;
const SLOW_GROWTH = 30;
/** Full collections count as rare if they are a second apart for each so many bytes of heap. They then cost little. */
const RARE_BYTES_PER_SECOND = 4 * 2 ** 20;

const keptTicks: object[] = [];

/** Sets the flags that V8 reads at each collection, and holds the young generation at its present size. */
export function setHeapFlags(): void {
  if (!isGiven('heap-growing-percent')) setOldGenerationGrowth(FAST_GROWTH);
  if (!isGiven('allocation-site-pretenuring')) setFlagsFromString('--no-allocation-site-pretenuring');
  if (!isGiven('semi-space')) setFlagsFromString('--semi-space-growth-factor=1');
}

/** An event passes through more small functions than V8 inlines into one by default, which costs it about 8%. */
export function setInliningFlag(): void {
  if (!isGiven('max-inlined-bytecode-size')) setFlagsFromString('--max-inlined-bytecode-size-cumulative=2000');
}

/**
 * Runs `load` without V8's optimizing compiler. It would otherwise compile Node's module loader, which is of no use
 * afterwards and raises the peak of memory by 6 MB or more.
 */
export async function withoutOptimizing<T>(load: () => Promise<T>): Promise<T> {
  if (isGiven('no-opt') || isGiven('turbofan') || isGiven('jitless')) return load();
  setFlagsFromString('--no-opt');
  try {
    return await load();
  } finally {
    setFlagsFromString('--opt');
  }
}

/**
 * Node's `Socket` spreads its options and then adds to them, for which Node 20 leaves 1.4 KB of hidden classes in the old
 * generation each time. V8 stops doing that once it has seen options of many shapes there, which it begins to note after a
 * few dozen calls.
 */
export function avoidSocketGarbage(): void {
  for (let shape = 0; shape < 128; shape++) new Socket({ [`shape${shape}`]: true }).destroy();
}

/**
 * Keeps one of the objects that `process.nextTick` makes. If a full collection finds none, it drops their hidden class,
 * and in Node 20 every later tick takes over twice as long. Node's HTTP server uses several for each request.
 */
export function keepTicksFast(): void {
  process.nextTick(() => keptTicks.push(executionAsyncResource()));
}

/**
 * Lets the young generation grow to its limit. V8 reads `--max-semi-space-size` only as it starts, but it reads the
 * growth factor each time, so the factor is 2 below the limit and 1 from there on. V8 also shrinks the young generation
 * of an idle process, so the size is checked after every collection.
 *
 * Collections are reported between turns of the event loop, and a single turn that keeps many megabytes can outgrow the
 * limit. Loading stored data is such a turn, so call this once the node has started.
 */
export function allowYoungGenerationGrowth(): void {
  if (isGiven('semi-space')) return;
  let factor = 1;
  new PerformanceObserver(() => {
    // The reported size lacks the pages' headers, so it is a little under a power of two.
    const wanted = semiSpaceBytes() <= SEMI_SPACE_BYTES / 2 ? 2 : 1;
    if (wanted !== factor) setFlagsFromString(`--semi-space-growth-factor=${(factor = wanted)}`);
  }).observe({ type: 'gc' });
}

/**
 * Gives the old generation less room while full collections are rare. V8 obeys `--heap-growing-percent` at any load,
 * so a lightly loaded node would otherwise hold twice the heap that it needs, to save collections that cost it little.
 * V8 reads the flag as a full collection ends, so its value then reflects the time since the previous one.
 */
export function adaptOldGenerationGrowth(): void {
  if (isGiven('heap-growing-percent')) return;
  let timer: NodeJS.Timeout | undefined;
  const restart = (): void => {
    setOldGenerationGrowth(FAST_GROWTH);
    clearTimeout(timer);
    const rareMs = (1000 * getHeapStatistics().used_heap_size) / RARE_BYTES_PER_SECOND;
    timer = setTimeout(setOldGenerationGrowth, rareMs, SLOW_GROWTH).unref();
  };
  restart();
  new PerformanceObserver((list) => {
    const collections = list.getEntries() as { detail?: NodeGCPerformanceDetail }[];
    if (collections.some(({ detail }) => detail?.kind === constants.NODE_PERFORMANCE_GC_MAJOR)) restart();
  }).observe({ type: 'gc' });
}

function setOldGenerationGrowth(percent: number): void {
  setFlagsFromString(`--heap-growing-percent=${percent}`);
}

function semiSpaceBytes(): number {
  const young = getHeapSpaceStatistics().find((space) => space.space_name === 'new_space');
  return young ? young.space_used_size + young.space_available_size : 0;
}

/** Whether a flag on Node's command line or in `NODE_OPTIONS` has `words` in its name. V8 takes `_` for `-`. */
function isGiven(words: string): boolean {
  return [...process.execArgv, process.env['NODE_OPTIONS'] ?? ''].join(' ').replaceAll('_', '-').includes(words);
}
