// CRC-32C, which LevelDB puts on its blocks and Node does not offer. On short rows it also beats a call into zlib.

const polynomial = 0x82f63b78;

/** Eight tables of 256, to take eight bytes at a step. */
const tables = new Int32Array(8 * 256);
for (let index = 0; index < tables.length; index++) {
  let crc = index < 256 ? index : tables[index - 256]!;
  for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? polynomial : 0);
  tables[index] = crc;
}

/** A signed 32-bit number. Pass an earlier result as `previous` to go on from it. */
export function crc32c(bytes: Uint8Array, start: number, end: number, previous = 0): number {
  let crc = ~previous;
  let at = start;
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
