const MOST_GROWTH = 0.1;
const FEWEST_SAMPLES = 8;

/**
 * Compares the median of the last quarter of a process's samples with that of the second. The first quarter is left for
 * the heap and the caches to reach their working size.
 */
export function checkMemory(name, samples) {
  if (samples.length < FEWEST_SAMPLES) return [`memory: ${samples.length} samples of ${name} are too few to judge`];
  const [, early, , late] = quarterMedians(samples);
  if (late <= early * (1 + MOST_GROWTH)) return [];
  return [`memory: ${name} grew by ${Math.round(100 * (late / early - 1))}% from the second quarter to the last`];
}

export function quarterMedians(samples) {
  return [0, 1, 2, 3].map((quarter) => {
    const part = samples.slice((quarter * samples.length) / 4, ((quarter + 1) * samples.length) / 4);
    return part.sort((one, other) => one - other)[part.length >> 1];
  });
}
