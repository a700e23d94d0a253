// What a running node sends to `millrace export --url`. It is a copy of the store that was made while writes went on,
// with all the changes that followed each part of the copy. Applied in order, they give the store as of the `End`.
//
// After the header, each line is a run of entries in Base64. An entry is framed like a message of the protocol. Lines
// that start with a colon are to be skipped.

export const BACKUP_HEADER = 'millrace-backup 1';

export const EntryType = {
  /** name, version, stamp, expiresAt, value */
  Record: 1,
  /** name, expiresAt, and as bytes the `Replaced` and `Patched` messages that follow an earlier `Record`, or its absence */
  Changes: 2,
  /** name, time, body: an event from the copy of its log */
  Event: 3,
  /** name, time, body, the name's `size`: an event that follows the copy of its log, but may be sent before that copy */
  LaterEvent: 4,
  /** The time, by the store's clock */
  End: 5,
  /** code, message */
  Failure: 6,
} as const;
