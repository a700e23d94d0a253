// Compiled and never run.
import { createClient, type Client, type RecordHandle } from 'millrace/client';
import * as untyped from 'millrace/react';
import { is, type App, type Doc, type Message } from './schema.ts';

const { MillraceProvider, typedHooks } = untyped;
const { useClient, useEvent, usePresence, useRecord } = typedHooks<App>();

export function Page({ id }: { id: string | undefined }) {
  const { value, record } = useRecord(id ? `doc/${id}` : null);
  is<Doc | undefined>()(value);
  is<RecordHandle<Doc> | undefined>()(record);
  useEvent(id ? 'chat/7' : null, (data) => is<Message>()(data));
  is<{ name: string } | undefined>()(usePresence(`room/${id}`, { name: 'Ada' }).members[0]?.meta);
  is<Client<App> | null>()(useClient());

  // @ts-expect-error: an unknown name
  useRecord('dog/1');
  // @ts-expect-error: the wrong handler
  useEvent('chat/7', (data: number) => data);
  // @ts-expect-error: the wrong meta
  usePresence('room/7', { name: 7 });

  is<unknown>()(untyped.useRecord(id ?? null).value);
  is<Doc | undefined>()(untyped.useRecord<Doc>('any/name').value);
  is<Doc | undefined>()(typedHooks<Pick<App, 'events'>>().useRecord<Doc>('any/name').value);

  return [createClient<App>(''), createClient(''), null].map((client) => <MillraceProvider client={client} />);
}
