// Turns an app's own files into one ES module for this machine. Installed packages stay where they are.
import { readFile } from 'node:fs/promises';
import { dirname, extname, join, resolve, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { Loader, Plugin } from 'esbuild';
import { buildApp, ownModules, placeNames, runningCopy, scripts } from './build-app.ts';

export interface CompiledApp {
  /** As the user named it. */
  readonly file: string;
  readonly code: string;
  /** The absolute paths of the files that went into it. */
  readonly sources: readonly string[];
}

/** `onSource` hears of each file that is read, even if the app then turns out not to compile. */
export async function compileApp(file: string, onSource?: (path: string) => void): Promise<CompiledApp> {
  const path = resolve(file);
  const url = JSON.stringify(pathToFileURL(path));
  const sources: string[] = [];
  const note = (source: string): void => {
    sources.push(source);
    onSource?.(source);
  };
  const code = await buildApp(file, {
    target: `node${process.versions.node}`,
    sourceRoot: `${pathToFileURL(dirname(path))}/`,
    banner: { js: `import { createRequire as $require } from 'node:module'; const require = $require(${url});` },
    plugins: [runningCopy(ownModules), installedPackages, ownPlaces(note)],
  });
  return { file, code, sources };
}

/** Packages may hold native addons or read their own files, so they are left out unless they build on `slotmesh`. */
const installedPackages: Plugin = {
  name: 'installed-packages',
  setup(build) {
    build.onResolve({ filter: /^[^./]/ }, async ({ path: name, kind, resolveDir, importer, pluginData }) => {
      if (pluginData === installedPackages || kind === 'entry-point') return undefined;
      const { path } = await build.resolve(name, { kind, resolveDir, importer, pluginData: installedPackages });
      const root = /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(path.replaceAll(sep, '/'))?.[0];
      if (!root || !/\.([cm]?js|node)$/.test(path) || (await usesSlotmesh(root))) return undefined;
      return { path: kind.startsWith('require') ? path : pathToFileURL(path).href, external: true };
    });
  },
};

async function usesSlotmesh(root: string): Promise<boolean> {
  const manifest = await readFile(join(root, 'package.json'), 'utf8').catch(() => '{}');
  const { dependencies, peerDependencies } = JSON.parse(manifest);
  return 'slotmesh' in { ...dependencies, ...peerDependencies };
}

/** Each file keeps its own `import.meta.url` and `__dirname`, by which it finds the data beside it. */
function ownPlaces(onSource: (path: string) => void): Plugin {
  return {
    name: 'own-places',
    setup(build) {
      build.onLoad({ filter: /^/, namespace: 'file' }, async ({ path }) => {
        onSource(path);
        const source = scripts.test(path) ? await readFile(path, 'utf8') : '';
        if (!/import\.meta|__dirname|__filename/.test(source)) return undefined;
        const define = placeNames(
          JSON.stringify(pathToFileURL(path)),
          JSON.stringify(path),
          JSON.stringify(dirname(path)),
        );
        const loader: Loader = extname(path).endsWith('ts') ? 'ts' : 'js';
        // A file that does not parse is left to the build, which reports it.
        return build.esbuild.transform(source, { define, loader, sourcefile: path, sourcemap: 'inline' }).then(
          ({ code }) => ({ contents: code, loader: 'js' }),
          () => undefined,
        );
      });
    },
  };
}
