// Bundles the dashboard into dist/dashboard, where the gateway finds it.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const licenceOf = (name) => {
  const text = readFileSync(new URL('LICENSE', import.meta.resolve(`${name}/package.json`)), 'utf8');
  return `/*! ${name}\n${text}*/`;
};

await build({
  absWorkingDir: fileURLToPath(new URL('.', import.meta.url)),
  entryPoints: ['main.tsx', 'main.css', 'index.html', 'icon.svg'],
  outdir: '../dist/dashboard',
  loader: { '.html': 'copy', '.svg': 'copy' },
  footer: { js: ['preact', 'uplot'].map(licenceOf).join('\n') },
  bundle: true,
  minify: true,
  format: 'esm',
  target: 'es2022',
  logLevel: 'warning',
});
