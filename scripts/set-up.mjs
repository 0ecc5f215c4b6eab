// Makes a checkout ready to run: installs the locked packages if any is missing or differs, and builds dist/.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, lstatSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const readJson = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')) : undefined);

function isInstalled() {
  // A linked folder is somebody else's, and `npm ci` would empty it.
  if (lstatSync('node_modules', { throwIfNoEntry: false })?.isSymbolicLink()) return true;
  return Object.entries(readJson('package-lock.json').packages).every(
    ([path, { version, optional }]) => !path || optional || readJson(`${path}/package.json`)?.version === version,
  );
}

/** Its output goes to stderr, so that stdout holds only what the user asked for. */
function npm(words) {
  const { status } = spawnSync(`npm ${words}`, { shell: true, stdio: ['ignore', 2, 2] });
  if (status !== 0) process.exit(status ?? 1);
}

// npm runs this as `prepare` in an installed copy that is linked to, and when it drops the development packages.
const wantsNoTools = process.env.npm_config_omit?.includes('dev') && process.env.npm_lifecycle_event === 'prepare';
if (existsSync('src') && !(wantsNoTools && existsSync('dist'))) {
  // The flags undo what an outer `npm install --global` or `npm pack --dry-run` hands down.
  if (!isInstalled()) npm('ci --ignore-scripts --include=dev --global=false --dry-run=false --no-audit --no-fund');
  npm('run --silent --global=false build');
  chmodSync('dist/cli/main.js', 0o755);
}
