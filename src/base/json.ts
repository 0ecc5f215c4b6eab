/**
 * Any value that a state or a payload may hold, as one line of JSON: Sets as arrays, Maps as pairs, BigInts as
 * strings, Dates as ISO text, bytes as base64, and `undefined` as `null`.
 *
 * @example
 * toJson({ seen: new Set(['a']), total: 5n }); // {"seen":["a"],"total":"5"}
 */
export function toJson(value: unknown): string {
  return JSON.stringify(value, replace) ?? 'null';
}

function replace(this: Record<string, unknown>, name: string, converted: unknown): unknown {
  if (typeof converted === 'bigint') return String(converted);
  if (typeof converted !== 'object') return converted;
  // A Buffer has been through its own `toJSON` by now.
  const value = this[name];
  if (value instanceof Set || value instanceof Map) return [...value];
  if (ArrayBuffer.isView(value))
    return Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString('base64');
  return converted;
}
