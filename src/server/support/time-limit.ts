/** Settles like `work`, unless that takes more than `ms`. `limit` says where that figure is set. */
export function withinTime<T>(work: Promise<T>, ms: number, limit: string): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`There was no answer within ${ms} ms (${limit})`)), ms).unref();
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
