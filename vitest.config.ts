import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { defineConfig, type Plugin } from 'vitest/config';

const path = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

const alias = { 'slotmesh/testing': path('src/testing/index.ts'), slotmesh: path('src/index.ts') };

/** These leave no state behind, so they share their workers, which then load and warm up the source once. */
const inProcess =
  'test/{agreement,app,balancing,base,bench,engine,indexes,isolation,keeper,leases,placement,promises,storage,topology,wire}/*.test.ts';

/** These start real processes and servers. They too share workers, but not with the tests that fake things. */
const withProcesses = 'test/{cli,cluster,connectors,deploy,directory,etcd,examples,fixtures,gateway}/*.test.ts';

const longSimulations = [
  'test/promises/simulation.test.ts',
  'test/promises/scenarios.test.ts',
  'test/balancing/balancer.test.ts',
];

/**
 * Vitest turns each use of an import into a call of a getter, which slows the files that compute for long. It is given
 * each of these as one module. Throughout it, `import.meta.url` is that of the test file.
 */
function bundled(files: string[]): Plugin {
  const paths = new Set(files.map(path));
  return {
    name: 'bundled',
    enforce: 'pre',
    async load(id) {
      if (!paths.has(id)) return undefined;
      const { outputFiles } = await build({
        entryPoints: [id],
        outfile: id.replace(/\.ts$/, '.js'),
        write: false,
        bundle: true,
        platform: 'node',
        format: 'esm',
        packages: 'external',
        sourcemap: 'external',
      });
      const [map, code] = outputFiles.map(({ text }) => text);
      return { code: code!, map };
    },
  };
}

const sharingWorkers = { isolate: false, setupFiles: 'test/restore.ts' };

export default defineConfig({
  resolve: { alias },
  test: {
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // A test of real processes keeps about one core busy.
    maxWorkers: 2,
    // The simulations make much garbage that lives for a few steps.
    execArgv: ['--max-semi-space-size=64'],
    // They run in the order of their names, which puts the longest files first and the shortest last.
    projects: [
      {
        extends: true,
        plugins: [bundled(longSimulations)],
        test: { name: 'long', include: longSimulations, testTimeout: 240_000 },
      },
      {
        extends: true,
        test: {
          name: 'processes',
          include: [withProcesses],
          // Each wait has a limit of its own and says what it awaited. On a busy machine, a test's waits add up.
          testTimeout: 180_000,
          globalSetup: 'test/bundle-command.ts',
          ...sharingWorkers,
        },
      },
      {
        extends: true,
        test: { name: 'separate', include: ['test/**/*.test.ts'], exclude: [inProcess, withProcesses] },
      },
      {
        extends: true,
        test: {
          name: 'shared',
          include: [inProcess],
          exclude: longSimulations,
          ...sharingWorkers,
        },
      },
    ],
  },
});
