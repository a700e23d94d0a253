// What the scenarios need of a client library.

export type Fields = Readonly<Record<string, unknown>>;

export interface RecordClient {
  /** Resolves once the record is loaded. `onValue` hears of every value that it has. */
  hold(name: string, onValue: (value: Fields) => void): Promise<void>;
  /** These write without holding the record, and wait for nothing. */
  set(name: string, value: Fields): void;
  setField(name: string, field: string, value: unknown): void;
}

export interface EventClient {
  subscribe(name: string, onEvent: () => void): Promise<void>;
}

export interface RequestClient {
  provide(name: string, answer: (data: Fields) => Fields): Promise<void>;
  call(name: string, data: Fields): Promise<Fields>;
}

/** Each module of this folder that is named after a server exports one. */
export type Connect<Client> = (port: number) => Promise<Client>;
