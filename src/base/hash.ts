import xxhash from 'xxhash-wasm';

const { h32, h32Raw } = await xxhash();

/** xxHash32 of the UTF-8 text. Stored data depends on it. */
export function hashText(text: string): number {
  return h32(text);
}

export function hashBytes(bytes: Uint8Array, seed = 0): number {
  return h32Raw(bytes, seed);
}

export function slotOf(key: string, slotCount: number): number {
  return h32(key) % slotCount;
}
