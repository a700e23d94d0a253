// Agreeing on permessage-deflate (RFC 7692). Neither side keeps a context between messages: that is what lets one
// compressed frame go to all subscribers, and spares each connection some 300 KB of zlib's state.

export interface Compression {
  /** The largest window that the client can follow, from 9 to 15. */
  readonly windowBits: number;
  /** For `Sec-WebSocket-Extensions`. */
  readonly answer: string;
}

const ANSWER = 'permessage-deflate; server_no_context_takeover; client_no_context_takeover';
// zlib cannot compress with a window of 8 bits.
const PARAMETER =
  /^(?:(?:server|client)_no_context_takeover|client_max_window_bits(?:=(?:[89]|1[0-5]))?|server_max_window_bits=(?:9|1[0-5]))$/;

/** Takes the first of a client's offers that can be met, if there is one. */
export function agreeOnCompression(offers = ''): Compression | undefined {
  for (const offer of offers.replaceAll(/[\s"]/g, '').split(',')) {
    const [extension, ...parameters] = offer.split(';');
    const values = new Map(parameters.map((parameter) => parameter.split('=') as [string, string | undefined]));
    const isValid = values.size === parameters.length && parameters.every((parameter) => PARAMETER.test(parameter));
    if (extension !== 'permessage-deflate' || !isValid) continue;

    const bits = values.get('server_max_window_bits');
    return { windowBits: Number(bits ?? 15), answer: bits ? `${ANSWER}; server_max_window_bits=${bits}` : ANSWER };
  }
  return undefined;
}
