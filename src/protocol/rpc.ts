/** The messages of requests. Their fields are in docs/protocol.md. */
export const RpcMessage = {
  Provide: 0x30,
  Call: 0x31,
  Progress: 0x32,
  Invoke: 0x33,
  Abort: 0x34,
  Return: 0x35,
  Throw: 0x36,
  Decline: 0x37,
  Report: 0x38,
} as const;

/** How much of a provider's error message reaches the caller, in UTF-16 units. */
export const ERROR_LENGTH = 2000;
