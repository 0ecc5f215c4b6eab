import { write } from 'node:fs';
import { promisify } from 'node:util';
import type { DiskFile } from '../disk.ts';

/** Direct writes start and end on a multiple of the device's block size, which is never above this. */
const blockBytes = 4096;
const wasmPageBytes = 64 * 1024;
/** Each write takes a turn of the event loop, which is long on a busy node. This holds a few of the largest records. */
const stageBytes = 8 * 1024 * 1024;

const writeAt = promisify(write);

declare const WebAssembly: { Memory: new (size: { initial: number }) => { buffer: ArrayBuffer } };

/** The only memory in Node whose address is sure to be aligned. */
export function alignedStage(): Buffer {
  return Buffer.from(new WebAssembly.Memory({ initial: stageBytes / wasmPageBytes }).buffer);
}

/**
 * Appends to a file opened with `O_DIRECT | O_DSYNC`. That gains only 3 to 5% on three nodes. It is here because the
 * write then leaves the main thread, which a hung disk would block in a buffered one. Each write starts within or at
 * the end of the last, and is synced before the next.
 */
export function directAppends(descriptor: number, stage: Buffer): Pick<DiskFile, 'write' | 'sync'> {
  let pending: { parts: readonly Uint8Array[]; at: number } | undefined;
  let last: typeof pending;

  /** The earlier bytes of the block in which a write starts have to be written again with it. */
  function lead(at: number): Buffer {
    const bytes = Buffer.alloc(at % blockBytes);
    let [partAt, from] = [last?.at ?? 0, at - bytes.length];
    for (const part of last?.parts ?? []) {
      const [start, end] = [Math.max(from, partAt), Math.min(at, partAt + part.length)];
      if (start < end) bytes.set(part.subarray(start - partAt, end - partAt), start - from);
      partAt += part.length;
    }
    return bytes;
  }

  async function flush(parts: readonly Uint8Array[], start: number): Promise<void> {
    let [at, filled] = [start, 0];
    const drain = async (): Promise<void> => {
      const size = Math.ceil(filled / blockBytes) * blockBytes;
      stage.fill(0, filled, size);
      for (let done = 0; done < size; )
        done += (await writeAt(descriptor, stage, done, size - done, at + done)).bytesWritten;
      at += size;
      filled = 0;
    };
    for (const part of parts) {
      for (let taken = 0; taken < part.length; ) {
        const count = Math.min(part.length - taken, stage.length - filled);
        stage.set(part.subarray(taken, taken + count), filled);
        taken += count;
        filled += count;
        if (filled === stage.length) await drain();
      }
    }
    await drain();
  }

  return {
    write(parts, at) {
      const before = lead(at);
      pending = { parts: [before, ...parts], at: at - before.length };
      last = pending;
    },
    sync(done) {
      const written = pending ? flush(pending.parts, pending.at) : Promise.resolve();
      pending = undefined;
      written.then(() => done(null), done);
    },
  };
}
