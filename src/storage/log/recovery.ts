// Replays the log from a checkpoint, and tells what a crash may leave from what only damage can.
import type { Contents } from '../contents.ts';
import { type Disk, damaged, syncFile } from '../disk.ts';
import type { Checkpoint } from '../logged-storage.ts';
import { Positions } from '../positions.ts';
import type { Slices } from '../slices.ts';
import type { Synced } from '../small-files.ts';
import { parseRecord } from './record.ts';
import { type Segment, type SegmentHeader, SegmentReader, segmentName } from './segment.ts';

/** Returns the segments that the log now has. All that was replayed is on disk by then. */
export async function replayLog(
  disk: Disk,
  numbers: readonly number[],
  checkpoint: Checkpoint,
  synced: Synced,
  contents: Contents,
  slices: Slices,
  nowMs: number,
): Promise<Segment[]> {
  const last = Math.max(synced.segment, numbers.at(-1) ?? 0, checkpoint.segment > 1 ? checkpoint.segment : 0);
  const opened: { reader: SegmentReader; header?: SegmentHeader | undefined }[] = [];
  const segments: Segment[] = [];
  try {
    for (let number = checkpoint.segment; number <= last; number++) {
      if (!numbers.includes(number)) throw damaged(disk.pathOf(segmentName(number)), 'is missing');
      const segment: (typeof opened)[number] = { reader: await SegmentReader.open(disk, number) };
      opened.push(segment);
      segment.header = await segment.reader.header();
      if (segment.header?.copy === checkpoint.copy && segment.header.number === number) continue;
      if (segment.header) throw damaged(segment.reader.path, 'belongs elsewhere');
      if (number <= synced.segment || number < last) throw damaged(segment.reader.path, 'has a damaged header');
      // The crash came while this segment was being made.
      await disk.remove(segmentName(number));
    }
    contents.positions = new Positions(opened[0]?.header?.positions);
    if (opened[0]?.header) await opened[0].reader.fetchRest();
    for (const [index, { reader, header }] of opened.entries()) {
      if (!header) break;
      const end = opened[index + 1]?.header?.previousBytes;
      const soundBytes = end ?? (header.number === synced.segment ? synced.bytes : 0);
      // The log was written past the page cache, so the disk reads the next segment while this one is applied.
      await Promise.all([
        end === undefined || opened[index + 1]!.reader.fetchRest(),
        reader.records(end ?? Infinity, soundBytes, (record) => contents.apply(parseRecord(record), nowMs)),
      ]);
      if (end === undefined) await secureTail(reader, soundBytes);
      // A spill takes the store many times as long as its rows took to replay, so it is left for later where it can be.
      if (contents.rows.isPacked) await contents.rows.spill(slices);
      segments.push({ number: header.number, bytes: reader.at });
    }
  } finally {
    await Promise.all(opened.map(({ reader }) => reader.file.close()));
  }
  await disk.syncFolder();
  return [...(await olderSegments(disk, numbers, checkpoint.segment)), ...segments];
}

/** After a failed sync the system may show bytes that it will never write, so they are written anew. */
async function secureTail({ file, at }: SegmentReader, syncedBytes: number): Promise<void> {
  if (at === syncedBytes) return;
  file.write([await file.read(syncedBytes, at - syncedBytes)], syncedBytes);
  await syncFile(file);
}

/** Those that are kept only as history. It ends at the first gap, and what lies beyond is removed. */
async function olderSegments(disk: Disk, numbers: readonly number[], first: number): Promise<Segment[]> {
  const segments: Segment[] = [];
  let next = first;
  for (const number of numbers.filter((number) => number < first).reverse()) {
    const bytes = number === next - 1 ? await bytesBefore(disk, next) : undefined;
    if (bytes === undefined) {
      await disk.remove(segmentName(number));
    } else {
      segments.unshift({ number, bytes });
      next = number;
    }
  }
  return segments;
}

async function bytesBefore(disk: Disk, number: number): Promise<number | undefined> {
  const reader = await SegmentReader.open(disk, number);
  try {
    return (await reader.header())?.previousBytes;
  } finally {
    await reader.file.close();
  }
}
