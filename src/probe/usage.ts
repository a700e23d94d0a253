/** Shorter stretches are mostly noise. */
const SHORTEST_MS = 500;

/** What this process uses. */
export class Usage {
  #cpu = 0;
  #since = { at: performance.now(), usage: process.cpuUsage() };

  /** `cpu` is in cores, over the time since about the last reading. */
  read(): { cpu: number; memoryBytes: number } {
    const at = performance.now();
    if (at - this.#since.at >= SHORTEST_MS) {
      const { user, system } = process.cpuUsage(this.#since.usage);
      this.#cpu = (user + system) / 1000 / (at - this.#since.at);
      this.#since = { at, usage: process.cpuUsage() };
    }
    return { cpu: this.#cpu, memoryBytes: process.memoryUsage.rss() };
  }
}
