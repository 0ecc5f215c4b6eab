// Bundles src/ into dist/. Node.js takes about half a millisecond to find and read a module, and a node has 400.
import { readdirSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

/** What one thread may load together shares its chunks, so an app and its node have one instance of each class. */
const threads = [
  [
    'index',
    'connectors/index',
    'testing/index',
    'web/index',
    'cli/main',
    'cli/local/child',
    'node/deploy/trial-program',
  ],
  ['node/threads/membership-worker'],
  ['cli/local/sweeper'],
];

/**
 * To import a CommonJS package, Node.js scans its source for exports, and V8 then spends a quarter of a second on
 * optimising the scanner. `require` has no such step. A client loads none of these, so bundlers can still follow it.
 */
const requiredPackages = {
  name: 'required-packages',
  setup(bundler) {
    bundler.onResolve({ filter: /^(classic-level|commander|esbuild|pino|prom-client)$/ }, ({ path }) => ({
      path,
      namespace: 'required',
    }));
    bundler.onLoad({ filter: /^/, namespace: 'required' }, ({ path }) => {
      const names = Object.keys(createRequire(import.meta.url)(path)).filter((name) => name !== 'default');
      const lines = [
        "import { createRequire } from 'node:module';",
        `const required = createRequire(import.meta.url)('${path}');`,
        'export default required;',
        `export const { ${names} } = required;`,
      ];
      return { contents: lines.join('\n') };
    });
  },
};

const results = await Promise.all(
  threads.map((entries) =>
    build({
      entryPoints: entries.map((entry) => `src/${entry}.ts`),
      outbase: 'src',
      outdir: 'dist',
      // As deep as src/base, whose modules find the package from their own place.
      chunkNames: 'chunks/[name]-[hash]',
      bundle: true,
      splitting: true,
      // They stay the user's to update, and copying them in would save a node under 30 ms.
      packages: 'external',
      plugins: [requiredPackages],
      platform: 'node',
      format: 'esm',
      target: 'node20.19',
      sourcemap: true,
      sourcesContent: false,
      metafile: true,
      logLevel: 'warning',
    }),
  ),
);

// Last, so that dist/ is whole at every moment for the processes that run from it.
const written = new Set(results.flatMap(({ metafile }) => Object.keys(metafile.outputs).map((path) => join(path))));
for (const name of readdirSync('dist', { recursive: true })) {
  const path = join('dist', name);
  if (/\.js(\.map)?$/.test(name) && !name.startsWith('dashboard') && !written.has(path)) rmSync(path);
}
