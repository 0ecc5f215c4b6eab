// Turns an app's own files into one ES module for this machine. Installed packages stay where they are.
import { readFile, stat } from 'node:fs/promises';
import { dirname, extname, join, relative, resolve, sep } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { BuildFailure, BuildOptions, Loader, Plugin } from 'esbuild';
import { SlotmeshError } from '../base/errors.ts';

export interface CompiledApp {
  /** As the user named it. */
  readonly file: string;
  readonly code: string;
  /** The absolute paths of the files that went into it. */
  readonly sources: readonly string[];
}

/** The package's entry points in the running copy. The path finds them both from `src/` and from `dist/`. */
export const ownModules: Readonly<Record<string, string>> = {
  slotmesh: new URL('../../dist/index.js', import.meta.url).href,
  'slotmesh/connectors': new URL('../../dist/connectors/index.js', import.meta.url).href,
  'slotmesh/testing': new URL('../../dist/testing/index.js', import.meta.url).href,
};

/** All builds of a process share one compiler. */
let buildsUnderWay = 0;

const scripts = /\.[cm]?[jt]s$/;

export function badApp(file: string, cause: string): SlotmeshError {
  return new SlotmeshError('BAD_APP', `cannot load ${file}: ${cause.replace(/\s*\n\s*/g, ' ')}`);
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

/** What compiling for this machine and bundling for a deploy have in common. */
export async function buildApp(file: string, options: BuildOptions): Promise<string> {
  const path = resolve(file);
  const found = await stat(path).catch(() => undefined);
  if (!found) throw badApp(file, 'no such file; check the path');
  if (!found.isFile() || !scripts.test(path)) throw badApp(file, 'an app is a .ts, .js or .mjs file');
  const esbuild = await import('esbuild');
  buildsUnderWay++;
  try {
    const { outputFiles } = await esbuild.build({
      entryPoints: [path],
      outfile: `${path}.js`,
      bundle: true,
      logLevel: 'silent',
      // Packages are resolved as Node.js resolves them.
      platform: 'node',
      format: 'esm',
      conditions: [],
      mainFields: ['main'],
      sourcemap: 'inline',
      sourcesContent: false,
      ...options,
      write: false,
    });
    return outputFiles[0]!.text;
  } catch (error) {
    const [first] = (error as Partial<BuildFailure>).errors ?? [];
    if (!first) throw error;
    const source = first.location && relative('.', resolve(options.absWorkingDir ?? '.', first.location.file));
    const place = source ? `${source} line ${first.location!.line}: ` : '';
    const step = /^Could not resolve "[^./]/.test(first.text) ? '; install it beside the app' : '';
    throw badApp(file, `${place}${first.text}${step}`);
  } finally {
    // The compiler is a process of its own, which a node has no further use for.
    if (--buildsUnderWay === 0) await esbuild.stop();
  }
}

/** A second instance of `slotmesh` would have its own classes, which this one would not recognise. */
export function runningCopy(modules: typeof ownModules): Plugin {
  const filter = new RegExp(`^(${Object.keys(modules).join('|')})$`);
  return {
    name: 'running-copy',
    setup(build) {
      // The running copy cannot be loaded by `require`, so CommonJS gets a module that imports it.
      build.onResolve({ filter }, ({ path, kind }) =>
        kind === 'require-call' ? { path, namespace: 'required' } : { path: modules[path]!, external: true },
      );
      build.onLoad({ filter: /^/, namespace: 'required' }, ({ path }) => ({ contents: `export * from '${path}';` }));
    },
  };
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
        const [filename, folder] = [JSON.stringify(path), JSON.stringify(dirname(path))];
        const define = {
          'import.meta.url': JSON.stringify(pathToFileURL(path)),
          'import.meta.filename': filename,
          'import.meta.dirname': folder,
          __filename: filename,
          __dirname: folder,
        };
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
