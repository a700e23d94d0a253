/**
 * Keeps the instances of classes and of their subclasses out of the proxies that Vue's `ref()` and `reactive()` make,
 * through which private fields cannot be reached. Vue leaves alone any object that has a tag of its own, like a `Date`.
 */
export function keepUnproxied(...classes: readonly { readonly prototype: object }[]): void {
  for (const { prototype } of classes) Object.defineProperty(prototype, Symbol.toStringTag, { value: 'Millrace' });
}
