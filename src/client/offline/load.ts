/** Bundlers that split code put the store in a file of its own, which only clients with the option `offline` fetch. */
export const loadStore = () => import('./start.ts');
