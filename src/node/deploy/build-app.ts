// What compiling an app for this machine and bundling it for a deploy have in common.
import { stat } from 'node:fs/promises';
import { relative, resolve } from 'node:path';
import type { BuildFailure, BuildOptions, Plugin } from 'esbuild';
import { SlotmeshError } from '../../base/errors.ts';
import { packageFile } from '../../base/installation.ts';

/** The package's entry points in the running copy. */
export const ownModules: Readonly<Record<string, string>> = {
  slotmesh: packageFile('dist/index.js').href,
  'slotmesh/connectors': packageFile('dist/connectors/index.js').href,
  'slotmesh/testing': packageFile('dist/testing/index.js').href,
  'slotmesh/web': packageFile('dist/web/index.js').href,
};

/** All builds of a process share one compiler. */
let buildsUnderWay = 0;

export const scripts = /\.[cm]?[jt]s$/;

export function badApp(file: string, cause: string): SlotmeshError {
  return new SlotmeshError('BAD_APP', `cannot load ${file}: ${cause.replace(/\s*\n\s*/g, ' ')}`);
}

/** The file and its imports as one ES module. Fails with one line, as `BAD_APP`. */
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

/** For esbuild's `define`: every name by which code asks where it lies. Each argument is an expression. */
export function placeNames(url: string, file: string, folder: string): Record<string, string> {
  return {
    'import.meta.url': url,
    'import.meta.filename': file,
    'import.meta.dirname': folder,
    __filename: file,
    __dirname: folder,
  };
}
