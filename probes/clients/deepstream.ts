import { setTimeout as sleep } from 'node:timers/promises';
import { requirePeer } from '../peers/packages.ts';
import type { Connect, EventClient, Fields, RecordClient, RequestClient } from './library.ts';

interface Client {
  login(): Promise<unknown>;
  event: { subscribe(name: string, listener: () => void): void };
  record: {
    getRecord(name: string): { subscribe(listener: (value: Fields) => void): void; whenReady(): Promise<unknown> };
    setData(name: string, ...pathAndValue: unknown[]): void;
  };
  rpc: {
    provide(name: string, handler: (data: Fields, response: { send(result: Fields): void }) => void): void;
    make(name: string, data: Fields): Promise<Fields>;
  };
}

const { DeepstreamClient } = requirePeer('@deepstream/client') as {
  DeepstreamClient: new (url: string, options: object) => Client;
};

export const connect: Connect<EventClient & RecordClient & RequestClient> = async (port) => {
  const client = new DeepstreamClient(`ws://127.0.0.1:${port}`, { recordDeepCopy: false, subscriptionInterval: 0 });
  await client.login();
  return {
    async hold(name, onValue) {
      const record = client.record.getRecord(name);
      await record.whenReady();
      record.subscribe(onValue);
    },
    set: (name, value) => client.record.setData(name, value),
    setField: (name, field, value) => client.record.setData(name, field, value),
    async subscribe(name, onEvent) {
      client.event.subscribe(name, onEvent);
      await sleep(100); // It does not say when a subscription is in force.
    },
    async provide(name, answer) {
      client.rpc.provide(name, (data, response) => response.send(answer(data)));
      await sleep(100); // It does not say when a provider is in force.
    },
    call: (name, data) => client.rpc.make(name, data),
  };
};
