// CRC-32C, which LevelDB puts on its blocks and Node does not offer. On short rows it also beats a call into zlib.
import { viewOf } from '../../base/bytes.ts';

const polynomial = 0x82f63b78;

/** From here on it pays to make a view, through which words are read. */
const longBytes = 512;

/** Sixteen tables of 256, to take up to sixteen bytes at a step. */
const tables = new Int32Array(16 * 256);
for (let index = 0; index < tables.length; index++) {
  let crc = index < 256 ? index : tables[index - 256]!;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? polynomial : 0);
  tables[index] = crc;
}

/** A signed 32-bit number. Pass an earlier result as `previous` to go on from it. */
export function crc32c(bytes: Uint8Array, start: number, end: number, previous = 0): number {
  let crc = ~previous;
  let at = start;
  if (end - start >= longBytes) {
    for (const view = viewOf(bytes); at + 16 <= end; at += 16) {
      crc =
        ofWord(view.getInt32(at + 12, true), 0) ^
        ofWord(view.getInt32(at + 8, true), 1024) ^
        ofWord(view.getInt32(at + 4, true), 2048) ^
        ofWord(view.getInt32(at, true) ^ crc, 3072);
    }
  }
  for (; at + 8 <= end; at += 8) {
    crc =
      tables[1792 + ((crc ^ bytes[at]!) & 0xff)]! ^
      tables[1536 + (((crc >>> 8) ^ bytes[at + 1]!) & 0xff)]! ^
      tables[1280 + (((crc >>> 16) ^ bytes[at + 2]!) & 0xff)]! ^
      tables[1024 + ((crc >>> 24) ^ bytes[at + 3]!)]! ^
      tables[768 + bytes[at + 4]!]! ^
      tables[512 + bytes[at + 5]!]! ^
      tables[256 + bytes[at + 6]!]! ^
      tables[bytes[at + 7]!]!;
  }
  for (; at < end; at++) crc = tables[(crc ^ bytes[at]!) & 0xff]! ^ (crc >>> 8);
  return ~crc;
}

/** A word's part in a step, by the four tables that start at `first`. */
function ofWord(word: number, first: number): number {
  return (
    tables[first + 768 + (word & 0xff)]! ^
    tables[first + 512 + ((word >>> 8) & 0xff)]! ^
    tables[first + 256 + ((word >>> 16) & 0xff)]! ^
    tables[first + (word >>> 24)]!
  );
}
