// Turns an app and its packages into one ES module that runs on any node.
import { basename, dirname, resolve } from 'node:path';
import type { AppBundle } from '../../client/deploying.ts';
import { buildApp, ownModules, placeNames, runningCopy } from './build-app.ts';

/** Stands for a module of whichever copy of the package runs the bundle. */
const placeholderOf = (name: string): string => `slotmesh-node:${name}`;

/** A bundle has no place of its own, so to its code it seems to lie in the node's working folder. */
const banner = [
  "import { createRequire as $require } from 'node:module';",
  "import { pathToFileURL as $toUrl } from 'node:url';",
  "const $folder = process.cwd(), $file = $folder + '/app.mjs', $url = $toUrl($file).href, require = $require($url);",
].join(' ');

/** The same files give the same bundle, wherever they are. Fails with one line, as `BAD_APP`. */
export async function bundleApp(file: string): Promise<AppBundle> {
  const placeholders = Object.fromEntries(Object.keys(ownModules).map((name) => [name, placeholderOf(name)]));
  const code = await buildApp(file, {
    // The oldest Node.js that a node may run, whatever this machine has.
    target: 'node20.19',
    absWorkingDir: dirname(resolve(file)),
    sourceRoot: 'file:///deployed/',
    banner: { js: banner },
    define: placeNames('$url', '$file', '$folder'),
    plugins: [runningCopy(placeholders)],
  });
  return { name: basename(file), code: Buffer.from(code) };
}

/** The bundle's text, with its imports of `slotmesh` led to the running copy. */
export function linked(code: Uint8Array): string {
  return Object.entries(ownModules).reduce(
    (text, [name, url]) => text.replaceAll(JSON.stringify(placeholderOf(name)), () => JSON.stringify(url)),
    new TextDecoder().decode(code),
  );
}
