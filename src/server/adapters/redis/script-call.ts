import { Command } from 'ioredis';
import type { Script } from './scripts.ts';

/**
 * An EVALSHA whose reply is a buffer. It encodes itself, since ioredis takes several times as long over a command with
 * many keys, such as that of a batch of writes.
 */
export class ScriptCall extends Command {
  readonly #bytes: Buffer;

  /** `texts` are `keyCount` keys and then the first arguments. `inputs` are the others, which it copies. */
  constructor({ sha }: Script, keyCount: number, texts: readonly string[], inputs: readonly Uint8Array[]) {
    super('evalsha');
    const count = String(keyCount);
    let head = `*${texts.length + inputs.length + 3}\r\n$7\r\nevalsha\r\n$40\r\n${sha}\r\n$${count.length}\r\n${count}\r\n`;
    for (const text of texts) head += `$${Buffer.byteLength(text)}\r\n${text}\r\n`;
    let size = Buffer.byteLength(head);
    for (const { length } of inputs) size += `$${length}`.length + length + 4;
    const bytes = (this.#bytes = Buffer.allocUnsafe(size));
    let at = 0;
    for (const input of inputs) {
      at += bytes.write(`${head}$${input.length}\r\n`, at);
      bytes.set(input, at);
      at += input.length;
      head = '\r\n';
    }
    bytes[size - 2] = 0x0d;
    bytes[size - 1] = 0x0a;
  }

  override toWritable(): Buffer {
    return this.#bytes;
  }
}
