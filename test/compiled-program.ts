import { join } from 'node:path';

/** Where test/compile-modules.ts has put one of the programs that import the source, by its path from the root. */
export function compiledProgram(path: string): string {
  return join(process.env.TEST_RUN_FOLDER!, path.replace(/\.(mjs|ts)$/, '.js'));
}
