// Vitest's loader turns each use of an import into a call of a getter, which slows the simulations, and hands each
// worker the source module by module. So it gets only the test files. Node.js loads what they import, from a copy.
import { readdir, readFile, rm, symlink } from 'node:fs/promises';
import { dirname, join, relative, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build, type Plugin as EsbuildPlugin, type OnLoadResult, transform } from 'esbuild';
import type { Plugin } from 'vitest/config';

const root = fileURLToPath(new URL('..', import.meta.url));

/** Within the project, so that installed packages are found from it. */
export const copy = join(root, `build/modules-${process.pid}`);

const tsconfig = join(root, 'tsconfig.json');
/** It knows the product's frames in a stack by its own place, and they name the copy. */
const readsStacks = join(root, 'src/base/stack.ts');
const folders = ['bench', 'dashboard', 'examples', 'src', 'test'];
/** Programs that tests start, and that use parts of the source which the package does not export. */
const programs = /test\/(node|wire)\/programs\/.*\.mjs$/;
const ownNames = {
  slotmesh: 'src/index.ts',
  'slotmesh/connectors': 'src/connectors/index.ts',
  'slotmesh/testing': 'src/testing/index.ts',
  'slotmesh/web': 'src/web/index.ts',
};

/** The compiled module that an import stands for, if it is one of the project's. */
function compiledOf(name: string, importer: string): string | undefined {
  const own = ownNames[name] ?? (/^\..*\.ts$/.test(name) && relative(root, resolve(dirname(importer), name)));
  return own ? join(copy, own.replace(/\.ts$/, '.js')) : undefined;
}

/** Leads the test files' imports to the copy. */
export const compiledImports: Plugin = {
  name: 'compiled-imports',
  enforce: 'pre',
  resolveId: (name, importer) => (importer?.endsWith('.test.ts') ? compiledOf(name, importer) : undefined),
};

async function modulesIn(folder: string): Promise<string[]> {
  const entries = await readdir(folder, { withFileTypes: true });
  const found = entries.map((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return /^(node_modules|dist)$/.test(entry.name) ? [] : modulesIn(path);
    return /(?<!\.test|\.d)\.ts$/.test(path) || programs.test(path) ? [path] : [];
  });
  return (await Promise.all(found)).flat();
}

/** Each module stays a file, and goes on finding other files from the place of its source. */
const oneByOne: EsbuildPlugin = {
  name: 'one-by-one',
  setup(compiler) {
    compiler.onResolve({ filter: /^(\.|slotmesh)/ }, ({ path, importer, resolveDir }) => ({
      path: pathToFileURL(compiledOf(path, importer) ?? resolve(resolveDir, path)).href,
      external: true,
    }));
    compiler.onLoad({ filter: /\.ts$/ }, ({ path }) => (path === readsStacks ? undefined : loadInPlace(path)));
  },
};

/** For esbuild's `onLoad`: the module, with its source's URL as its own. */
async function loadInPlace(path: string): Promise<OnLoadResult | undefined> {
  const source = await readFile(path, 'utf8');
  if (!source.includes('import.meta.url')) return undefined;
  const define = { 'import.meta.url': JSON.stringify(pathToFileURL(path)) };
  const tsconfigRaw = await readFile(tsconfig, 'utf8');
  const { code } = await transform(source, {
    define,
    tsconfigRaw,
    loader: 'ts',
    sourcefile: path,
    sourcemap: 'inline',
  });
  return { contents: code };
}

/** Vitest's global set-up. It returns its clean-up. */
export default async function compileModules(): Promise<() => Promise<void>> {
  const remove = () => rm(copy, { recursive: true, force: true });
  await remove();
  await build({
    entryPoints: (await Promise.all(folders.map((folder) => modulesIn(join(root, folder))))).flat(),
    tsconfig,
    outbase: root,
    outdir: copy,
    bundle: true,
    packages: 'external',
    platform: 'node',
    format: 'esm',
    sourcemap: true,
    sourcesContent: false,
    plugins: [oneByOne],
  });
  await symlink(join(root, 'bench/node_modules'), join(copy, 'bench/node_modules'));
  process.env.TEST_RUN_FOLDER = copy;
  return remove;
}
