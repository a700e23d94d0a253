import assert from 'node:assert/strict';
import { setClock } from '../../dist/probe/clock.js';
import { Histogram } from '../../dist/probe/histogram.js';
import { OrderCheck, streamCountOf } from '../../dist/probe/order-check.js';
import { noCounts } from '../../dist/probe/records.js';
import { fc } from '../support/random.js';

const RUNS = { numRuns: 300 };
const upTo = (max, min = 1) => fc.integer({ min, max });

describe("a probe's histograms", () => {
  it('merge into percentiles within 1% of those of all the latencies together', () => {
    const latencies = fc.array(upTo(10_000_000, 0), { minLength: 1, maxLength: 50 });
    const property = fc.property(fc.array(latencies, { minLength: 1 }), upTo(100, 0), (parts, percent) => {
      const merged = new Histogram();
      for (const part of parts) {
        const histogram = new Histogram();
        for (const micros of part) histogram.add(micros / 1000);
        merged.merge(JSON.parse(JSON.stringify(histogram.buckets())));
      }
      const all = parts.flat().toSorted((a, b) => a - b);
      const exact = all[Math.floor((percent / 100) * (all.length - 1))] / 1000;
      assert.ok(Math.abs(merged.percentile(percent) - exact) <= exact * 0.010001);
    });
    fc.assert(property, RUNS);
  });
});

describe("a probe's clock", () => {
  it('agrees with the wall clock to 10 µs, wherever the process is paused while it is set', () => {
    const pauses = fc.array(fc.tuple(upTo(5000, 0), upTo(20_000)), { maxLength: 30 });
    const property = fc.property(upTo(999, 0), pauses, (phase, pausesByReading) => {
      const origin = 1_700_000_000_000 + phase / 1000;
      const pauseBefore = new Map(pausesByReading);
      let [micros, readings] = [0, 0];
      const read = () => (micros += 1 + (pauseBefore.get(readings++) ?? 0)) / 1000;
      const { now } = Date;
      Date.now = () => Math.floor(origin + read());
      performance.now = read;
      try {
        const errorMs = setClock()() - (origin + micros / 1000);
        assert.ok(Math.abs(errorMs) <= 0.01, `${errorMs} ms`);
      } finally {
        Date.now = now;
        delete performance.now;
      }
    });
    fc.assert(property, RUNS);
  });
});

describe("a probe's check of order", () => {
  it('counts exactly the messages that were left out, wherever they were', () => {
    const provider = fc.record({ topics: upTo(6), connections: upTo(9) });
    const ranges = upTo(6).chain((of) => fc.record({ first: upTo(of - 1, 0), count: upTo(of), of: fc.constant(of) }));
    const arrivals = fc.array(fc.boolean(), { maxLength: 80, size: 'max' });
    const property = fc.property(provider, ranges, arrivals, (load, range, arrives) => {
      const held = Array.from({ length: range.count }, (_, slot) => (range.first + slot) % range.of);
      const check = new OrderCheck(load, range);
      const counts = noCounts();
      let missed = 0;
      for (const [number, doesArrive] of arrives.entries()) {
        if (doesArrive) check.add(number, counts);
        else if (held.includes((number % streamCountOf(load)) % load.topics)) missed++;
      }
      assert.deepEqual([counts.lost + check.outstanding(arrives.length), counts.reordered], [missed, 0]);
    });
    fc.assert(property, RUNS);
  });

  it('counts a message that is late or doubled as reordered', () => {
    const check = new OrderCheck({ topics: 2, connections: 1 }, { first: 0, count: 2, of: 2 });
    const counts = noCounts();
    for (const number of [1, 0, 4, 2, 3, 3]) check.add(number, counts);
    assert.equal(counts.reordered, 2);
  });
});
