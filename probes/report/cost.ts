import { formatNumber, table } from '../bench/report.ts';
import { findMeasured, type Measured } from './results.ts';

/** From dense traffic, where one write carries thousands of messages, to sparse, where it carries one or two. */
const WORKLOADS = ['fx', 'cluster-fx', 'ingress', 'sparse-deltas', 'sparse-whole', 'rooms'];
const DOLLARS_PER_CORE_HOUR = 0.04;
const BUSY_SHARE = 0.5;
const DOLLARS_PER_GB = 0.09;

export const COST_ASSUMPTIONS =
  `This is an **estimate** from the measured CPU time and bytes of each delivery. It assumes cores as fast as this ` +
  `machine's at $${DOLLARS_PER_CORE_HOUR} an hour, kept ${100 * BUSY_SHARE}% busy, and outgoing traffic at ` +
  `$${DOLLARS_PER_GB} for 10⁹ bytes. It leaves out TLS, the headers of TCP and IP, load balancers and storage.`;

/** What a billion deliveries would cost. */
export function costTable(measured: readonly Measured[]): string {
  const rows = WORKLOADS.flatMap((name) => findMeasured(measured, name)?.results ?? [])
    .filter(({ status, server }) => status === 'ok' && server !== 'floor' && server !== 'released')
    .map(({ workload, server, metrics }) => {
      const coreHours = (1e9 * metrics!.cpuMs) / Number(metrics!.deliveries) / 3_600_000;
      const cpuDollars = (coreHours / BUSY_SHARE) * DOLLARS_PER_CORE_HOUR;
      const trafficDollars = Number(metrics!.bytesPerDelivery) * DOLLARS_PER_GB;
      return [`\`${workload}\``, server, ...[coreHours, cpuDollars, trafficDollars].map(formatNumber)];
    });
  return table([['Workload', 'Server', 'CPU hours', 'CPU, $', 'Traffic, $'], ...rows], (column) => column < 2);
}
