// Files of one frame, overwritten in place.
import { type Disk, type DiskFile, syncFile } from './disk.ts';
import { bodyOf, frameOf } from './log/frame.ts';
import type { CrashMarker } from './logged-storage.ts';

export const markName = 'synced';

/** How far the log is known to have been synced. Segment 0 stands for a log that has not been started. */
export interface Synced {
  readonly segment: number;
  readonly bytes: number;
}

/**
 * Tells a torn tail from damage: what fails its checksum before the mark had been synced. It has a file of its own,
 * so that the log's syncs need not carry it, and fits one sector, so that a power cut cannot tear it.
 */
export class Mark {
  readonly #file: DiskFile;

  constructor(file: DiskFile) {
    this.#file = file;
  }

  async read(): Promise<Synced | undefined> {
    const body = await readBody(this.#file);
    return body && { segment: body.readUIntLE(0, 6), bytes: body.readUIntLE(6, 6) };
  }

  write({ segment, bytes }: Synced): void {
    const body = Buffer.allocUnsafe(12);
    body.writeUIntLE(segment, 0, 6);
    body.writeUIntLE(bytes, 6, 6);
    this.#file.write([frameOf(body)], 0);
  }

  sync(): Promise<void> {
    return syncFile(this.#file);
  }

  close(): Promise<void> {
    return this.#file.close();
  }
}

export async function openCrashMarker(disk: Disk): Promise<CrashMarker> {
  const file = await disk.open('scrap');
  return {
    last: await readBody(file).catch(() => undefined),
    write: (bytes) => file.write([frameOf(bytes)], 0),
    close: () => file.close(),
  };
}

async function readBody(file: DiskFile): Promise<Buffer | undefined> {
  return bodyOf(await file.read(0, await file.size()));
}
