export interface Message {
  text: string;
}

export interface Doc {
  title: string;
}

export interface App {
  events: {
    'chat/*': Message;
    'chat/count': number;
    'fx/eur/bid': number;
    'fx/eur/note': string;
    'log/**': string[];
    ping: void;
    [name: `sensor/${number}`]: boolean;
  };
  records: {
    'doc/*': Doc;
    'doc/*/votes': number;
    anything: unknown;
  };
  rpc: {
    add: { data: { a: number; b: number }; result: number };
    'render/*': { data: string; result: Uint8Array; progress: number };
    restart: Record<never, never>;
  };
  presence: { 'room/*': { name: string }; lobby: void };
}

type IsSame<A, B> = (<T>(_: T) => T extends A ? 1 : 2) extends <T>(_: T) => T extends B ? 1 : 2 ? true : false;

/** `is<T>()(value)` compiles only if `value` has exactly the type `T`. */
export declare function is<Expected>(): <Actual>(
  value: Actual,
  ...proof: IsSame<Actual, Expected> extends true ? [] : [never]
) => void;

// @ts-expect-error: the check itself can fail
is<number>()(JSON.parse('1'));
