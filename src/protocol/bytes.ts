/** Copies part of `source` to `offset` in `target`. */
export function copyBytes(source: Uint8Array, start: number, end: number, target: Uint8Array, offset: number): void {
  if (end - start === source.length) return target.set(source, offset);
  // Making a view costs as much as copying some fifty bytes one by one, and most messages are smaller.
  if (end - start > 48) target.set(source.subarray(start, end), offset);
  else for (let from = start, to = offset; from < end;) target[to++] = source[from++]!;
}
