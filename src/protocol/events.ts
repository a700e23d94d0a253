/** The messages of events. Their fields are in docs/protocol.md. */
export const EventMessage = {
  Event: 0x10,
  Emit: 0x11,
  Subscribe: 0x12,
  StampedEvent: 0x13,
  Gap: 0x14,
} as const;

/** The bits of `Emit`'s flags. */
export const EmitFlag = { NoEcho: 1 } as const;

/** What the server adds to an event on topics that ask for it. */
export interface EventStamp {
  readonly sender?: string;
}
