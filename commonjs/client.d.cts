// The module's types, in the form that TypeScript accepts from CommonJS under every `module` setting.
import type * as esm from '../dist/client/index.js' with { 'resolution-mode': 'import' };

export type * from '../dist/client/index.js' with { 'resolution-mode': 'import' };
export declare const createClient: typeof esm.createClient;
export declare const MillraceError: typeof esm.MillraceError;
export type MillraceError = esm.MillraceError;
export declare const ProviderError: typeof esm.ProviderError;
export type ProviderError = esm.ProviderError;
