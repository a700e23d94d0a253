/** A record at one moment. While it does not exist it has no value, and version and stamp are 0. */
export interface RecordState {
  readonly version: number;
  /** Names this very state, where a version might be reached twice. Below 2^53. */
  readonly stamp: number;
  /** MessagePack. */
  readonly value: Uint8Array | undefined;
}

/** Asks for the next existing records that match a selector, in the order of their names' UTF-8 bytes. */
export interface Scan {
  readonly selector: string;
  /** Only names after this one. */
  readonly after: string | undefined;
  /** Whether values are wanted. If not, they may be left out. */
  readonly withValues: boolean;
  /** The most names to look at, matching or not, which bounds the time that one scan takes. */
  readonly names: number;
  /** The page ends with the record that takes its names and wanted values past this. */
  readonly bytes: number;
}

export interface Page {
  readonly records: readonly (RecordState & { readonly name: string })[];
  /** The `after` of the next scan, or nothing at the end. It may be a name that the selector does not match. */
  readonly cursor: string | undefined;
}
