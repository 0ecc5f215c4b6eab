import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

/**
 * The files below the folder that hold the text. Nothing in a data folder is compressed, but LevelDB and checkpoints
 * store a name without the start that it shares with its neighbours, so look for the end of a key.
 */
export function filesHolding(folder: string, text: string): string[] {
  return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
    const path = join(folder, entry.name);
    try {
      return entry.isDirectory() ? filesHolding(path, text) : readFileSync(path).includes(text) ? [path] : [];
    } catch (error) {
      // A running node has removed it meanwhile.
      if ((error as NodeJS.ErrnoException).code === 'ENOENT') return [];
      throw error;
    }
  });
}
