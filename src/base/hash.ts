// xxHash32. The libraries for it load asynchronously, which rules out `require('slotmesh')`, or are native, or slow.

const [prime1, prime2, prime3, prime4, prime5] = [
  0x9e3779b1 | 0,
  0x85ebca77 | 0,
  0xc2b2ae3d | 0,
  0x27d4eb2f,
  0x165667b1,
];
const stripeBytes = 16;
/** Holds any key. */
const scratch = Buffer.allocUnsafeSlow(4096);

/** Of the UTF-8 text. Stored data depends on it. */
export function hashText(text: string): number {
  return text.length < stripeBytes ? hashShort(text) : hashEncoded(text);
}

export function hashBytes(bytes: Uint8Array, seed = 0, length: number = bytes.length): number {
  let hash = (seed + prime5) | 0;
  let at = 0;
  if (length >= stripeBytes) {
    let a = (seed + prime1 + prime2) | 0;
    let b = (seed + prime2) | 0;
    let c = seed | 0;
    let d = (seed - prime1) | 0;
    for (; at + stripeBytes <= length; at += stripeBytes) {
      a = mixLane(a, wordAt(bytes, at));
      b = mixLane(b, wordAt(bytes, at + 4));
      c = mixLane(c, wordAt(bytes, at + 8));
      d = mixLane(d, wordAt(bytes, at + 12));
    }
    hash = (rotate(a, 1) + rotate(b, 7) + rotate(c, 12) + rotate(d, 18)) | 0;
  }
  hash = (hash + length) | 0;
  for (; at + 4 <= length; at += 4) hash = mixWord(hash, wordAt(bytes, at));
  for (; at < length; at++) hash = mixByte(hash, bytes[at]!);
  return avalanche(hash);
}

export function slotOf(key: string, slotCount: number): number {
  return hashText(key) % slotCount;
}

function hashEncoded(text: string): number {
  return 3 * text.length > scratch.length ? hashBytes(Buffer.from(text)) : hashBytes(scratch, 0, scratch.write(text));
}

/** Most keys are short ASCII, and for those the encoding costs three times the hash. */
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
    hash = mixWord(hash, a | (b << 8) | (c << 16) | (d << 24));
  }
  for (; at < text.length; at++) {
    bits |= text.charCodeAt(at);
    hash = mixByte(hash, text.charCodeAt(at));
  }
  return bits > 0x7f ? hashEncoded(text) : avalanche(hash);
}

function wordAt(bytes: Uint8Array, at: number): number {
  return bytes[at]! | (bytes[at + 1]! << 8) | (bytes[at + 2]! << 16) | (bytes[at + 3]! << 24);
}

function rotate(value: number, bits: number): number {
  return (value << bits) | (value >>> (32 - bits));
}

function mixLane(lane: number, word: number): number {
  return Math.imul(rotate((lane + Math.imul(word, prime2)) | 0, 13), prime1);
}

function mixWord(hash: number, word: number): number {
  return Math.imul(rotate((hash + Math.imul(word, prime3)) | 0, 17), prime4);
}

function mixByte(hash: number, byte: number): number {
  return Math.imul(rotate((hash + Math.imul(byte, prime5)) | 0, 11), prime1);
}

function avalanche(hash: number): number {
  const once = Math.imul(hash ^ (hash >>> 15), prime2);
  const twice = Math.imul(once ^ (once >>> 13), prime3);
  return (twice ^ (twice >>> 16)) >>> 0;
}
