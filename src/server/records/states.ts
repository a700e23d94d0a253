// The two ways of telling a client where a record stands. Each returns the bytes that it sent.

import { RecordMessage } from '../../protocol/records.ts';
import type { RecordState } from '../backbone/record-state.ts';
import { compose } from '../connection/compose.ts';
import type { Connection } from '../connection/connection.ts';

export function sendSnapshot(connection: Connection, name: string, { version, stamp, value }: RecordState): number {
  const message = compose(RecordMessage.Snapshot).string(name).uint(version).uint(stamp);
  if (value) message.encoded(value);
  connection.send(message.end().span());
  return message.length;
}

/** For a client that probably holds that very state. If it does not, it asks. */
export function sendStamp(connection: Connection, name: string, { stamp }: RecordState): number {
  const message = compose(RecordMessage.Current).string(name).uint(stamp).end();
  connection.send(message.span());
  return message.length;
}
