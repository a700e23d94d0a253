import { createContext, createElement, useContext, type ReactElement, type ReactNode } from 'react';
import type { Client } from '../client/client.ts';
import type { AnyClient } from '../client/typed-client.ts';
import { MillraceError } from '../protocol/errors.ts';

export interface MillraceProviderProps {
  /** `null` while there is none, as on a server or before a login: the hooks then stay `'loading'`. */
  readonly client: AnyClient | null;
  readonly children?: ReactNode;
}

const ClientContext = createContext<Client | null | undefined>(undefined);

/** Gives the hooks beneath it a client. The application makes that client, and closes it. */
export function MillraceProvider({ client, children }: MillraceProviderProps): ReactElement {
  return createElement(ClientContext.Provider, { value: client as Client | null }, children);
}

export function useClient(): Client | null {
  const client = useContext(ClientContext);
  if (client !== undefined) return client;
  throw new MillraceError(
    'INVALID_OPTION',
    "Millrace's hooks need a <MillraceProvider> above them, with a client or null",
  );
}
