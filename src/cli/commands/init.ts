import { lstatSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { packageFile } from '../../base/installation.ts';
import { note } from '../output.ts';

const ownFolder = resolve(fileURLToPath(packageFile('')));
/** Where the app goes in a project that has a package.json, and may well have an app.ts. */
const subfolder = 'mesh';
const tools = ['@types/node', 'tsx', 'typescript'];

const own = (path: string): string => readFileSync(join(ownFolder, path), 'utf8');
const runArguments = (prefix: string): string => `run ${prefix}app.ts ${prefix}sample.txt --event line --dump tally`;
const exists = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false }) !== undefined;

export function define(command: Command): void {
  command
    .description(
      `Writes an app that counts words, its test and a sample: as a new project, or into ${subfolder}/ of one that has a package.json. It overwrites nothing.`,
    )
    .argument('[dir]', 'made if it is missing', '.')
    .action(init);
}

function init(folder: string): void {
  const isNew = !exists(join(folder, 'package.json'));
  const prefix = isNew ? '' : `${subfolder}/`;
  const files = { ...appFiles(prefix), ...(isNew && projectFiles(folder)) };
  try {
    const taken = Object.keys(files).filter((name) => exists(join(folder, name)));
    if (taken.length > 0) throw new Error(`it has ${taken.join(', ')} already; name a new folder`);
    mkdirSync(join(folder, prefix), { recursive: true });
    for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text, { flag: 'wx' });
    if (isNew) prepare(folder);
  } catch (error) {
    throw new SlotmeshError('BAD_INPUT', `cannot init ${folder}: ${messageOf(error)}`);
  }
  note(`wrote ${Object.keys(files).join(', ')}. ${folder === '.' ? 'Try' : `In ${folder}, try`}:`);
  note(`  slotmesh ${runArguments(prefix)}`);
  note(isNew ? '  npm install && npm test' : `  npx tsx --test ${prefix}app.test.ts`);
  if (!isNew) note('The test needs slotmesh among your dependencies. Add .slotmesh to your .gitignore.');
}

function prepare(folder: string): void {
  const [ignored, linked, command] = ['.gitignore', 'node_modules/slotmesh', 'node_modules/.bin/slotmesh'].map((name) =>
    join(folder, name),
  ) as [string, string, string];
  mkdirSync(dirname(command), { recursive: true });
  if (!exists(ignored)) writeFileSync(ignored, 'node_modules\n.slotmesh\n*.log\n', { flag: 'wx' });
  // What `npm install` would make of the dependency, so that an editor has the types at once.
  if (!exists(linked)) symlinkSync(ownFolder, linked, 'junction');
  if (!exists(command) && process.platform !== 'win32') symlinkSync('../slotmesh/dist/cli/main.js', command);
}

function appFiles(prefix: string): Record<string, string> {
  const entries = ['app.ts', 'app.test.ts', 'sample.txt'].map((name) => [
    prefix + name,
    own(`examples/word-count/${name}`).replaceAll('examples/word-count/', prefix),
  ]);
  return Object.fromEntries(entries);
}

function projectFiles(folder: string): Record<string, string> {
  const versions = JSON.parse(own('package.json')).devDependencies;
  const json = (value: object): string => `${JSON.stringify(value, undefined, 2)}\n`;
  const name = basename(resolve(folder))
    .toLowerCase()
    .replace(/[^a-z0-9-]+/g, '-')
    .replace(/^-+/, '');
  return {
    'package.json': json({
      name: name || 'app',
      private: true,
      type: 'module',
      scripts: {
        start: `slotmesh ${runArguments('')}`,
        dev: 'slotmesh dev app.ts',
        test: 'tsx --test app.test.ts',
        typecheck: 'tsc',
      },
      // The copy that is running, since a name alone would install whatever a registry has under it.
      dependencies: { slotmesh: `file:${ownFolder}` },
      devDependencies: Object.fromEntries(tools.map((tool) => [tool, versions[tool]])),
    }),
    'tsconfig.json': json({
      compilerOptions: {
        target: 'es2023',
        module: 'nodenext',
        types: ['node'],
        strict: true,
        noEmit: true,
        allowImportingTsExtensions: true,
        skipLibCheck: true,
      },
    }),
  };
}
