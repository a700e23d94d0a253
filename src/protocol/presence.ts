import { checkName, type NameLimits } from './names.ts';

/** The messages of presence. Their fields are in docs/protocol.md. */
export const PresenceMessage = {
  Join: 0x40,
  SetMeta: 0x41,
  ListRoom: 0x42,
  WatchRoom: 0x43,
  Members: 0x44,
  Present: 0x45,
  Absent: 0x46,
} as const;

/** The room of everyone who is logged in. It can be read, and not joined. */
export const ONLINE = '$online';

/** Throws unless `room` is one that can be read. */
export function checkRoom(room: string, limits?: NameLimits): void {
  if (room !== ONLINE) checkName(room, limits);
}
