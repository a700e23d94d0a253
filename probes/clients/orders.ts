// The values that the workloads of change feeds write.

export const ORDERS = 1000;

const TEXT = 'x'.repeat(70);

/** About 134 bytes of JSON. */
export function orderOf(serial: number) {
  return { serial, price: 1.125 + (serial % 8), source: 'benchmark', text: TEXT };
}
