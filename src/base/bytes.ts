// Short runs of bytes, four at a step. For those, a call into native code costs more than the work.

/** Up to these, a loop beats making views: one that goes a byte at a time, and one that goes by four. */
const shortBytes = 48;
const shortWordsBytes = 256;

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Where no views are at hand, it goes a byte at a time. */
export function copyInto(source: Uint8Array, start: number, end: number, target: Uint8Array, at: number): void {
  if (end - start < shortBytes) for (let from = start, to = at; from < end; from++) target[to++] = source[from]!;
  else if (end - start === source.length) target.set(source, at);
  else target.set(new Uint8Array(source.buffer, source.byteOffset + start, end - start), at);
}

export function copyBytes(source: DataView, start: number, count: number, target: DataView, at: number): void {
  if (count > shortWordsBytes) {
    const from = new Uint8Array(source.buffer, source.byteOffset + start, count);
    new Uint8Array(target.buffer, target.byteOffset + at, count).set(from);
  } else if (count < 4) {
    for (let index = 0; index < count; index++) target.setUint8(at + index, source.getUint8(start + index));
  } else {
    // The last step may overlap the one before it.
    const last = count - 4;
    for (let index = 0; index < last; index += 4)
      target.setInt32(at + index, source.getInt32(start + index, true), true);
    target.setInt32(at + last, source.getInt32(start + last, true), true);
  }
}

export function areSameBytes(a: DataView, atA: number, b: DataView, atB: number, count: number): boolean {
  if (count < 4) {
    for (let index = 0; index < count; index++) if (a.getUint8(atA + index) !== b.getUint8(atB + index)) return false;
    return true;
  }
  const last = count - 4;
  for (let index = 0; index < last; index += 4) {
    if (a.getInt32(atA + index, true) !== b.getInt32(atB + index, true)) return false;
  }
  return a.getInt32(atA + last, true) === b.getInt32(atB + last, true);
}

/** For tables in memory only: nothing stored depends on it. */
export function quickHash(seed: number, view: DataView, start: number, end: number): number {
  let hash = seed ^ (end - start);
  if (end - start < 4) {
    for (let at = start; at < end; at++) hash = stir(hash, view.getUint8(at));
  } else {
    for (let at = start; at < end - 4; at += 4) hash = stir(hash, view.getInt32(at, true));
    hash = stir(hash, view.getInt32(end - 4, true));
  }
  return stir(hash, seed);
}

function stir(hash: number, word: number): number {
  const mixed = Math.imul(hash ^ word, 0x9e3779b1 | 0);
  return mixed ^ (mixed >>> 15);
}
