// LevelDB writes a checksum after each block of a table file, but classic-level never has it checked. Damage there
// would make a row look absent or bring back an older one, so we check the files ourselves.
import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { Reader } from '../../base/reader.ts';
import { unlessMissing } from '../files.ts';
import { crc32c } from './crc32c.ts';

export interface TableFile {
  readonly path: string;
  readonly bytes: number;
  readonly changedMs: number;
}

const footerBytes = 48;
const footerMagic = 0xdb4775248b80fb57n;

/** The most lately changed come first. */
export async function listTables(folder: string): Promise<TableFile[]> {
  const paths = (await readdir(folder)).filter((name) => name.endsWith('.ldb')).map((name) => join(folder, name));
  const tables: TableFile[] = [];
  for (const path of paths) {
    const status = await unlessMissing(stat(path));
    if (status) tables.push({ path, bytes: status.size, changedMs: status.ctimeMs });
  }
  return tables.sort((a, b) => b.changedMs - a.changedMs);
}

/** A table that was compacted away meanwhile is sound. */
export async function isTableSound({ path, bytes }: TableFile): Promise<boolean> {
  const table = await unlessMissing(readFile(path));
  if (!table) return true;
  try {
    if (table.length !== bytes || table.readBigUInt64LE(bytes - 8) !== footerMagic) return false;
    // The footer points at two index blocks, whose values point at all the other blocks.
    const footer = new Reader(table, bytes - footerBytes);
    for (const index of [readBlock(table, footer), readBlock(table, footer)]) {
      const restarts = index.readUInt32LE(index.length - 4);
      for (const entries = new Reader(index, 0, index.length - 4 * (restarts + 1)); !entries.done; ) {
        const [, keyBytes] = [entries.uint(), entries.uint(), entries.uint()];
        entries.skip(keyBytes);
        readBlock(table, entries);
      }
    }
    return true;
  } catch {
    return false;
  }
}

/** The block that the reader points at. It is followed by one byte of type, and a rotated checksum of both. */
function readBlock(table: Buffer, pointer: Reader): Buffer {
  const start = pointer.uint();
  const end = start + pointer.uint();
  const stored = table.readInt32LE(end + 1);
  const crc = crc32c(table, start, end + 1);
  if (stored !== ((((crc >>> 15) | (crc << 17)) + 0xa282ead8) | 0)) throw new RangeError('a checksum differs');
  return table.subarray(start, end);
}
