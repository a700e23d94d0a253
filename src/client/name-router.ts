import { hasWildcard } from '../protocol/names.ts';
import { SelectorIndex } from '../protocol/selector-index.ts';

/** Bounds the routes remembered. Beyond it they are forgotten, and found again as names come up. */
const MOST_ROUTES = 4096;

/** Finds the handles that a live message is for. It names only its topic, so that all clients can get the same bytes. */
export class NameRouter<T> {
  readonly #index = new SelectorIndex<Set<T>>();
  readonly #routes = new Map<string, readonly T[]>();

  add(selector: string, target: T): void {
    const targets = this.#index.get(selector);
    if (targets) targets.add(target);
    else this.#index.set(selector, new Set([target]));
    this.#forgetRoutes(selector);
  }

  delete(selector: string, target: T): void {
    const targets = this.#index.get(selector);
    targets?.delete(target);
    if (targets?.size === 0) this.#index.delete(selector);
    this.#forgetRoutes(selector);
  }

  /** Later changes leave the result as it is. */
  route(name: string): readonly T[] {
    let route = this.#routes.get(name);
    if (!route) {
      if (this.#routes.size >= MOST_ROUTES) this.#routes.clear();
      this.#routes.set(name, (route = this.#index.match(name).flatMap((targets) => Array.from(targets))));
    }
    return route;
  }

  #forgetRoutes(selector: string): void {
    if (hasWildcard(selector)) this.#routes.clear();
    else this.#routes.delete(selector);
  }
}
