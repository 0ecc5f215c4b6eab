// The tests start hundreds of processes, and a quarter of a node's start goes to finding and reading its modules one
// by one. So most start a copy of dist/ that is in few files. The examples' tests run dist/ itself.
import { cp, mkdir, mkdtemp, readFile, rm } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { loadAsIfAt } from './compile-modules.ts';

const root = fileURLToPath(new URL('..', import.meta.url));

/** The files that a process, a thread or an app asks for by their path. */
const entries = [
  'cli/main',
  'cli/local/child',
  'cli/local/sweeper',
  'connectors/index',
  'index',
  'node/deploy/trial-program',
  'node/threads/membership-worker',
  'testing/index',
];

/** These find native code beside their own files, or must be the same instance as an app's. */
const packagesLeftOut = ['@opentelemetry/api', 'classic-level', 'esbuild', 'msgpackr-extract'];

/** It links a new app to the package, whose types and examples the copy lacks. */
const linksToPackage = join('dist', 'cli', 'commands', 'init.js');

/** Each module goes on finding other files from its own place, which is now within the copy. */
function placedIn(copy: string): Plugin {
  return {
    name: 'placed-in',
    setup(bundler) {
      bundler.onLoad({ filter: /\.js$/ }, ({ path }) => {
        const own = relative(root, path);
        if (!own.startsWith('dist')) return undefined;
        return loadAsIfAt(own === linksToPackage ? path : join(copy, own), path);
      });
    },
  };
}

/** Vitest's global set-up. It returns its clean-up. */
export default async function bundleCommand(): Promise<() => Promise<void>> {
  // Within the project, so that the packages which are left out are found.
  await mkdir(join(root, 'build'), { recursive: true });
  const copy = await mkdtemp(join(root, 'build/command-'));
  const { peerDependencies } = JSON.parse(await readFile(join(root, 'package.json'), 'utf8'));
  await build({
    entryPoints: entries.map((entry) => join(root, `dist/${entry}.js`)),
    outbase: join(root, 'dist'),
    outdir: join(copy, 'dist'),
    chunkNames: '[hash]',
    bundle: true,
    splitting: true,
    platform: 'node',
    format: 'esm',
    external: [...packagesLeftOut, ...Object.keys(peerDependencies)],
    banner: {
      js: "import { createRequire as $require } from 'node:module'; const require = $require(import.meta.url);",
    },
    plugins: [placedIn(copy)],
  });
  for (const name of ['package.json', 'dist/dashboard'])
    await cp(join(root, name), join(copy, name), { recursive: true });
  process.env.TEST_RUN_FOLDER = copy;
  return () => rm(copy, { recursive: true });
}
