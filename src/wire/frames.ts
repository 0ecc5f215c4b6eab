import { invariant, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';

/** A frame is its length, as a little-endian 32-bit number, and then that many bytes. */
const headerBytes = 4;

/** Up to this size, joining a frame's parts costs less than handing them to the socket one by one. */
const joinedBytesMax = 64 * 1024;

/** What to write for one frame: a single buffer if it is small, else its header and the parts themselves. */
export function framed(parts: readonly Uint8Array[]): Buffer | Uint8Array[] {
  let size = 0;
  for (const part of parts) size += part.length;
  invariant(size <= limits.frameBytes, 'senders split what does not fit in a frame');

  const isSmall = size <= joinedBytesMax;
  const start = Buffer.allocUnsafe(isSmall ? headerBytes + size : headerBytes);
  let at = start.writeUInt32LE(size);
  if (!isSmall) return [start, ...parts];
  for (const part of parts) {
    start.set(part, at);
    at += part.length;
  }
  return start;
}

/** Cuts a stream into frames. One that lies within a chunk is a view of it; any other is copied exactly once. */
export class FrameReader {
  readonly #onFrame: (frame: Buffer) => void;
  readonly #header = Buffer.alloc(headerBytes);
  /** What is being filled across chunks: the header, or a frame. */
  #partial: Buffer | undefined;
  #filledBytes = 0;

  constructor(onFrame: (frame: Buffer) => void) {
    this.#onFrame = onFrame;
  }

  get isMidFrame(): boolean {
    return this.#partial !== undefined;
  }

  /** Throws `BAD_FRAME` on a header that announces too much. After any throw the reader is of no more use. */
  push(chunk: Buffer): void {
    let at = 0;
    while (at < chunk.length) {
      if (this.#partial) at = this.#fill(this.#partial, chunk, at);
      else if (chunk.length - at < headerBytes) this.#partial = this.#header;
      else at = this.#begin(chunk.readUInt32LE(at), chunk, at + headerBytes);
    }
  }

  #begin(size: number, chunk: Buffer, at: number): number {
    if (size > limits.frameBytes) {
      throw new SlotmeshError('BAD_FRAME', `a frame of ${size} bytes is over the limit of ${limits.frameBytes}`);
    }
    if (at + size > chunk.length) {
      this.#partial = Buffer.allocUnsafe(size);
      return at;
    }
    this.#onFrame(chunk.subarray(at, at + size));
    return at + size;
  }

  #fill(partial: Buffer, chunk: Buffer, at: number): number {
    const copied = chunk.copy(partial, this.#filledBytes, at);
    this.#filledBytes += copied;
    if (this.#filledBytes === partial.length) {
      this.#partial = undefined;
      this.#filledBytes = 0;
      if (partial === this.#header) return this.#begin(partial.readUInt32LE(), chunk, at + copied);
      this.#onFrame(partial);
    }
    return at + copied;
  }
}
