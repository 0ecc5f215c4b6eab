// Bytes behind their length and checksum: the form of records, segment headers and every small file.
import { crc32 } from 'node:zlib';

/** The body's length, then its CRC-32. */
export const frameHeadBytes = 8;

/** Keeps a run of zeros from passing as an empty frame. */
const checksumSeed = 0x51071e5;

/** Fills in the head of a frame whose body is in place. */
export function sealFrame(frame: Buffer): Buffer {
  frame.writeUInt32LE(frame.length - frameHeadBytes, 0);
  frame.writeUInt32LE(crc32(frame.subarray(frameHeadBytes), checksumSeed), 4);
  return frame;
}

export function frameOf(body: Uint8Array): Buffer {
  const frame = Buffer.allocUnsafe(frameHeadBytes + body.length);
  frame.set(body, frameHeadBytes);
  return sealFrame(frame);
}

/** How many bytes the frame at the start claims to take, or the size of a head if not even that is there. */
export function frameBytes(bytes: Buffer): number {
  return frameHeadBytes + (bytes.length < frameHeadBytes ? 0 : bytes.readUInt32LE(0));
}

/** The body of the frame at the start, if it is whole and sound. */
export function bodyOf(bytes: Buffer): Buffer | undefined {
  const end = frameBytes(bytes);
  if (end > bytes.length) return undefined;
  const body = bytes.subarray(frameHeadBytes, end);
  return crc32(body, checksumSeed) === bytes.readUInt32LE(4) ? body : undefined;
}
