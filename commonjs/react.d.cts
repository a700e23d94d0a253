// The module's types, in the form that TypeScript accepts from CommonJS under every `module` setting.
import type * as esm from '../dist/react/index.js' with { 'resolution-mode': 'import' };

export type * from '../dist/react/index.js' with { 'resolution-mode': 'import' };
export declare const MillraceProvider: typeof esm.MillraceProvider;
export declare const typedHooks: typeof esm.typedHooks;
export declare const useClient: typeof esm.useClient;
export declare const useEvent: typeof esm.useEvent;
export declare const usePresence: typeof esm.usePresence;
export declare const useQuery: typeof esm.useQuery;
export declare const useRecord: typeof esm.useRecord;
export declare const useStatus: typeof esm.useStatus;
