/** The messages of listening. Their fields are in docs/protocol.md. */
export const ListenMessage = {
  Listen: 0x50,
  Start: 0x51,
  Stop: 0x52,
  Accept: 0x53,
  Pass: 0x54,
  Provided: 0x55,
  RecordProvided: 0x56,
} as const;

/** What can be listened for. */
export type ListenKind = 'event' | 'record';
