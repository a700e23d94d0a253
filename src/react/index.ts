export { MillraceProvider, useClient, type MillraceProviderProps } from './provider.ts';
export { typedHooks, type TypedHooks } from './typed-hooks.ts';
export { useEvent } from './use-event.ts';
export type { HandleState } from './use-store.ts';
export { usePresence, type PresenceState } from './use-presence.ts';
export { useQuery, type QueryState } from './use-query.ts';
export { useRecord, type RecordState } from './use-record.ts';
export { useStatus } from './use-status.ts';
