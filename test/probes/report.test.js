import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buildProbes } from '../../probes/prepare.js';

(process.platform === 'linux' ? describe : describe.skip)('the report of the benchmarks @slow', () => {
  const run = { began: '2030-01-31T12:00:00.000Z', command: 'npm run bench -- fx', machine: 'A machine' };
  const later = { ...run, began: '2030-02-01T12:00:00.000Z' };
  const targets = [
    { metric: 'perCpuSecond', over: 'nats', atLeast: 25 },
    { metric: 'peakMb', atMost: 80 },
    { metric: 'perCpuSecond', over: 'released', atLeast: 0.95 },
  ];
  const columns = { perCpuSecond: 'Rate', peakMb: 'Peak MB' };
  const workloads = [
    { name: 'fx', summary: 'Prices.', columns, targets, servers: ['millrace', 'nats'] },
    { name: 'fx-exact', summary: 'Names.', columns, targets: [], servers: ['millrace'] },
    { name: 'ingress', summary: 'Events.', columns, targets: [], servers: ['millrace'] },
  ];
  const result = (workload, server, perCpuSecond, more) => ({
    workload,
    server,
    status: 'ok',
    run,
    perCpuSecond,
    ...more,
  });
  /** The results of a whole run of the family `fx`. `ours` changes those of Millrace in the workload `fx`. */
  const family = (ours) => [
    result('fx', 'millrace', 300, { peakMb: 81, ...ours }),
    result('fx', 'released', 100, { peakMb: 60 }),
    result('fx', 'nats', 10),
    result('fx-exact', 'millrace', 5),
  ];
  let folder, store, modules;

  before(async function () {
    this.timeout(180_000);
    await buildProbes();
    const paths = ['report/results', 'report/pages', 'report/headlines', 'bench/guards'];
    modules = Object.assign({}, ...(await Promise.all(paths.map((path) => import(`../../build/probes/${path}.js`)))));
  });

  beforeEach(() => {
    folder = mkdtempSync(join(tmpdir(), 'millrace-report-'));
    mkdirSync((store = join(folder, 'results')));
  });

  afterEach(() => rmSync(folder, { recursive: true }));

  /** Publishes `files`, each a list of results. Returns the headlines and the figures, with runs of spaces made one. */
  function publish(...files) {
    const paths = files.map((results, index) => {
      const path = join(folder, `${index}.jsonl`);
      writeFileSync(path, results.map((each) => `${JSON.stringify(each)}\n`).join(''));
      return path;
    });
    modules.publish(paths, store, workloads);
    const measured = modules.readPublished(store, workloads);
    const figures = modules.writeFigures(measured, [], modules.readGuards(store));
    return [modules.summarizeTargets(measured), modules.describeHeadlines(measured), figures]
      .join('\n')
      .replaceAll(/ +/g, ' ');
  }

  it('gives each target its outcome', () => {
    const page = publish(family());
    assert.match(page, /2 are met, 1 missed and 0 not measured\. The misses are in `fx`\./);
    assert.match(page, /millrace \/ nats \| 30 \| at least 25 \| met \| yes \|/);
    assert.match(page, /Peak MB \| 81 \| at most 80 \| \*\*missed\*\* \| \|/);
  });

  it('gives each metric over that of the release', () => {
    assert.match(publish(family({ perCpuSecond: 94, peakMb: 75 })), /\| millrace \/ released \| 0\.940 \| 1\.250 \|/);
  });

  it('gives no verdict on a figure that a result lacks', () => {
    assert.match(publish(family({ peakMb: null })), /Peak MB \| \| at most 80 \| not measured \|/);
  });

  it('does not round a near miss to its target', () => {
    assert.match(publish(family({ perCpuSecond: 249.9 })), /\| 24\.990 \| at least 25 \| \*\*missed/);
  });

  it('shows no figure of a failed measurement, and counts its targets as missed', () => {
    const page = publish(family({ perCpuSecond: 777e6, msSpread: 777, status: 'failed', note: '2 lost' }));
    assert.match(page, /0 are met, 3 missed/);
    assert.match(page, /\| millrace \| \| \| failed: 2 lost \|/);
    assert.doesNotMatch(page, /777/);
  });

  it('shows the spread of the rounds', () => {
    const page = publish(family({ msSpread: 4.2, cpuSpread: 3, p99Spread: 20 }));
    assert.match(page, /\| millrace \| 300 \| 81 \| 4, 3, 20 \|/);
  });

  it('says whether Millrace is ahead of the best peer, level with it or behind', () => {
    assert.match(publish(family()), /\| 30\.0× ahead \|/);
    assert.match(publish(family({ perCpuSecond: 9 })), /\| level \|/);
    assert.match(publish(family({ perCpuSecond: 5 })), /\| 2\.0× behind \|/);
  });

  it('works out the cost of a billion deliveries', () => {
    const page = publish(family({ deliveries: 1e6, cpuMs: 3600, bytesPerDelivery: 20 }));
    assert.match(page, /\| `fx` \| millrace \| 1 \| 0\.08 \| 1\.8 \|/);
  });

  it('replaces one family, and keeps the figures and the date of the others', () => {
    publish(family(), [result('ingress', 'millrace', 777)]);
    const page = publish(family({ perCpuSecond: 200 }).map((each) => ({ ...each, run: later })));
    assert.match(page, /## Family fx\n\n.* on 2030-02-01[^]*\| millrace \| 200 \|/);
    assert.match(page, /## Family ingress\n\n.* on 2030-01-31[^]*\| millrace \| 777 \|/);
    assert.doesNotMatch(page, /\| millrace \| 300 \|/);
  });

  const refusals = [
    ['of several runs', () => family({ run: later }), /several runs/],
    ['that lacks a server', () => family().toSpliced(2, 1), /no result of fx on nats/],
    ['that was interrupted', () => family().slice(0, -1), /no result of fx-exact on millrace/],
    ['with a result twice', () => [...family(), family()[0]], /several results of fx on millrace/],
    ['of a quick run', () => family().map((each) => ({ ...each, run: { ...run, isRough: true } })), /--quick/],
  ];
  for (const [which, results, message] of refusals) {
    it(`refuses a family ${which}, and stores nothing`, () => {
      assert.throws(() => publish([result('ingress', 'millrace', 1)], results()), message);
      assert.deepEqual(readdirSync(store), []);
    });
  }

  it('refuses a line that is no result, and says where it is', () => {
    assert.throws(() => publish([family()[0], 'noise']), /0\.jsonl:2 is not a result/);
    assert.throws(() => publish([result('gone', 'nats', 10)]), /no such workload/);
    assert.throws(() => publish([]), /there are no results/);
  });

  describe('guards', () => {
    function slipsAt(perCpuSecond, peakMb) {
      const results = [
        { server: 'millrace', status: 'ok', metrics: { perCpuSecond, peakMb } },
        { server: 'nats', status: 'ok', metrics: { perCpuSecond: 10 } },
      ];
      return modules.findSlips(workloads[0], results, modules.readGuards(store));
    }

    it('finds a slip past the noise, and only of a target that was met', () => {
      publish(family());
      assert.deepEqual(slipsAt(201, 500), []);
      assert.deepEqual(slipsAt(199, 500), [
        'fx: Rate, millrace / nats: 19.9 (guarded: at least 25, with 25% for noise)',
      ]);
    });

    it('keeps a guard when a run that misses it is published', () => {
      publish(family({ peakMb: 70 }));
      publish(family({ peakMb: 81 }));
      assert.deepEqual(slipsAt(300, 87), []);
      assert.deepEqual(slipsAt(300, 89), ['fx: Peak MB: 89 (guarded: at most 80, with 10% for noise)']);
    });
  });

  it('finds its marked parts in the README and the manual, and replaces only them', () => {
    for (const file of ['README.md', 'docs/performance.md']) {
      const page = readFileSync(new URL(`../../${file}`, import.meta.url), 'utf8');
      const [before, after] = page.split(/(?<=<!-- headlines -->)[^]*(?=<!-- \/headlines -->)/);
      assert.equal(modules.fillPage(page, { headlines: 'New' }), `${before}\n\nNew\n\n${after}`);
    }
  });
});
