/** A file of the running package, by its path from the root. This module lies two folders deep in `src/` and in `dist/`. */
export function packageFile(path: string): URL {
  return new URL(`../../${path}`, import.meta.url);
}
