import type { RecordHandle } from '../client/records/open-record.ts';
import type { ThrottleOptions } from '../client/records/record-handle.ts';
import { handleStateOf, LOADING, UNUSED, useStore, type HandleState } from './use-store.ts';

export interface RecordState<T = unknown> extends HandleState {
  /** `undefined` until it is loaded, and while the record does not exist. */
  readonly value: T | undefined;
  /** To write with, once the component is mounted. Components share it, and the last to unmount closes it. */
  readonly record: RecordHandle<T> | undefined;
}

const LOADING_RECORD = { ...LOADING, value: undefined, record: undefined };
const NO_RECORD = { ...UNUSED, value: undefined, record: undefined };

/** Keeps the record `name` open, and renders again when it changes. */
export function useRecord<T = unknown>(name: string | null, { everyMs = 0 }: ThrottleOptions = {}): RecordState<T> {
  const state = useStore<RecordState<T>>(name === null ? null : `record ${everyMs} ${name}`, (client, publish) => {
    const record = client.records.open<T>(name!, { everyMs });
    // Before the record is loaded, the handle's value is only the pending writes, on top of nothing.
    let isLoaded = false;
    const refresh = (): void => {
      isLoaded ||= record.status === 'live' || record.status === 'stale';
      publish({ ...handleStateOf(record), value: isLoaded ? record.value : undefined, record });
    };
    record.on('status', refresh);
    record.subscribe(refresh);
    refresh();
    return () => record.close();
  });
  return state ?? (name === null ? NO_RECORD : LOADING_RECORD);
}
