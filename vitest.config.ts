import { basename } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  defineConfig,
  type TestProjectInlineConfiguration,
  type TestUserConfig,
  type ViteUserConfig,
} from 'vitest/config';
import { compiledImports, copy } from './test/compile-modules.ts';
import { workerFlags } from './test/v8-flags.ts';

const path = (relative: string): string => fileURLToPath(new URL(relative, import.meta.url));

const alias = {
  'slotmesh/testing': path('src/testing/index.ts'),
  'slotmesh/web': path('src/web/index.ts'),
  slotmesh: path('src/index.ts'),
};

/** These leave no state behind, so they share their workers, which then load and warm up the source once. */
const inProcess =
  'test/{access,agreement,app,balancing,base,bench,engine,indexes,isolation,keeper,leases,placement,promises,storage,topology,web,wire}/*.test.ts';

/** These start real processes and servers. They too share workers, but not with the tests that fake things. */
const withProcesses =
  'test/{cli,cluster,connectors,deploy,directory,etcd,examples,fixtures,gateway,runtimes}/*.test.ts';

/** It takes one worker for most of the run, so it starts first. */
const longSimulations = ['test/promises/simulation.test.ts'];

/** These spy on a module's export, or read source lines from a stack. Only Vitest's own loader allows that. */
const needingLoader = ['test/storage/purge.test.ts', 'test/isolation/failures.test.ts'];

const sharingWorkers = { isolate: false, setupFiles: 'test/restore.ts' };

function project(
  name: string,
  options: TestUserConfig,
  loading: ViteUserConfig = { plugins: [compiledImports] },
): TestProjectInlineConfiguration {
  return {
    ...loading,
    test: {
      name,
      server: { deps: { external: [new RegExp(basename(copy))] } },
      testTimeout: 60_000,
      hookTimeout: 60_000,
      execArgv: workerFlags,
      ...options,
    },
  };
}

export default defineConfig({
  test: {
    globalSetup: ['test/build.ts', 'test/compile-modules.ts'],
    // The copy is compiled once, and would not follow a change.
    watch: false,
    // A test of real processes keeps about one core busy, between waits that a third worker fills.
    maxWorkers: 3,
    // They run in the order of their names, which puts the longest files first and the shortest last.
    projects: [
      // A simulation has its own limits, in simulated time. The real time that it takes depends on what runs beside it.
      project('long', { include: longSimulations, testTimeout: 600_000 }),
      project('processes', {
        include: [withProcesses],
        // Each wait has a limit of its own and says what it awaited. On a busy machine, a test's waits add up.
        testTimeout: 180_000,
        ...sharingWorkers,
      }),
      project('separate', { include: ['test/**/*.test.ts'], exclude: [inProcess, withProcesses] }),
      project('shared', {
        include: [inProcess],
        exclude: [...longSimulations, ...needingLoader],
        testTimeout: 240_000,
        ...sharingWorkers,
      }),
      project('through-loader', { include: needingLoader, ...sharingWorkers }, { resolve: { alias } }),
    ],
  },
});
