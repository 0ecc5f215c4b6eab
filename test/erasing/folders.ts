import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';

/**
 * The files below the folder that hold the text. Nothing in a data folder is compressed, but LevelDB and checkpoints
 * store a name without the start that it shares with its neighbours, so look for the end of a key.
 */
export function filesHolding(folder: string, text: string): string[] {
  return eachFile(folder, (path) => (readFileSync(path).includes(text) ? [path] : [])).flat();
}

/** The size of all files below the folder. */
export function bytesIn(folder: string): number {
  return eachFile(folder, (path) => statSync(path).size).reduce((sum, bytes) => sum + bytes, 0);
}

function eachFile<Result>(folder: string, look: (path: string) => Result): Result[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    try {
      return entry.isDirectory() ? eachFile(path, look) : [look(path)];
    } catch (error) {
      // A running node has removed it meanwhile.
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return [];
      throw error;
    }
  });
}
