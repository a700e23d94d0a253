// The core's numbers for what went wrong, as names.

/** Why a connection cannot go on. Mirrors native/fault.h. */
export const FAULTS = [
  undefined,
  'badFrame',
  'badUtf8',
  'batchTooLarge',
  'textMessage',
  'badLength',
  'messageTooLarge',
  'cutMessage',
  'slowReader',
  'overBudget',
] as const;
export type Fault = NonNullable<(typeof FAULTS)[number]>;

/** What keeps a message's fields from being plain MessagePack. Mirrors native/value-scanner.h. */
export const FLAWS = [
  undefined,
  'malformed',
  'tooDeep',
  'keyNotString',
  'protoKey',
  'badUtf8',
  'extension',
  'badTimestamp',
] as const;
export type Flaw = NonNullable<(typeof FLAWS)[number]>;
