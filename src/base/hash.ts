import xxhash from 'xxhash-wasm';

const { h32, h32Raw } = await xxhash();

/** xxHash32 of the UTF-8 text. Stored data depends on it. */
export function hashText(text: string): number {
  return text.length < 16 ? hashShort(text) : h32(text);
}

export function hashBytes(bytes: Uint8Array, seed = 0): number {
  return h32Raw(bytes, seed);
}

export function slotOf(key: string, slotCount: number): number {
  return hashText(key) % slotCount;
}

const [prime1, prime2, prime3, prime4, prime5] = [
  0x9e3779b1 | 0,
  0x85ebca77 | 0,
  0xc2b2ae3d | 0,
  0x27d4eb2f,
  0x165667b1,
];

/** Most keys are short ASCII, and for those the call into WebAssembly costs three times the hash. */
function hashShort(text: string): number {
  let hash = (prime5 + text.length) | 0;
  let bits = 0;
  let at = 0;
  for (; at + 4 <= text.length; at += 4) {
    const a = text.charCodeAt(at);
    const b = text.charCodeAt(at + 1);
    const c = text.charCodeAt(at + 2);
    const d = text.charCodeAt(at + 3);
    bits |= a | b | c | d;
    hash = (hash + Math.imul(a | (b << 8) | (c << 16) | (d << 24), prime3)) | 0;
    hash = Math.imul((hash << 17) | (hash >>> 15), prime4);
  }
  for (; at < text.length; at++) {
    bits |= text.charCodeAt(at);
    hash = (hash + Math.imul(text.charCodeAt(at), prime5)) | 0;
    hash = Math.imul((hash << 11) | (hash >>> 21), prime1);
  }
  if (bits > 0x7f) return h32(text);
  hash = Math.imul(hash ^ (hash >>> 15), prime2);
  hash = Math.imul(hash ^ (hash >>> 13), prime3);
  return (hash ^ (hash >>> 16)) >>> 0;
}
