import { lstatSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { packageFile } from '../../base/installation.ts';
import { note } from '../output.ts';

const ownFolder = resolve(fileURLToPath(packageFile('')));
const runArguments = 'run app.ts sample.txt --event line --dump tally';

export function define(command: Command): void {
  command
    .description(
      'Writes an app that counts words, a sample, a package.json and a tsconfig.json. It overwrites nothing.',
    )
    .argument('[dir]', 'made if it is missing', '.')
    .action(init);
}

function init(folder: string): void {
  const files = Object.entries(filesFor(folder));
  const exists = (name: string): boolean => lstatSync(join(folder, name), { throwIfNoEntry: false }) !== undefined;
  const refusal = (cause: string): SlotmeshError => new SlotmeshError('BAD_INPUT', `cannot init ${folder}: ${cause}`);
  try {
    const taken = files.map(([name]) => name).filter(exists);
    if (taken.length > 0) throw new Error(`it has ${taken.join(', ')} already; name a new folder`);
    mkdirSync(join(folder, 'node_modules/.bin'), { recursive: true });
    for (const [name, text] of files) writeFileSync(join(folder, name), text, { flag: 'wx' });
    if (!exists('.gitignore')) writeFileSync(join(folder, '.gitignore'), 'node_modules\n.slotmesh\n', { flag: 'wx' });
    // What `npm install` would make of the dependency, so that an editor has the types at once.
    if (!exists('node_modules/slotmesh')) symlinkSync(ownFolder, join(folder, 'node_modules/slotmesh'), 'junction');
    if (!exists('node_modules/.bin/slotmesh') && process.platform !== 'win32') {
      symlinkSync('../slotmesh/dist/cli/main.js', join(folder, 'node_modules/.bin/slotmesh'));
    }
  } catch (error) {
    throw refusal(messageOf(error));
  }
  note(`wrote ${files.map(([name]) => name).join(', ')}. ${folder === '.' ? 'Try' : `In ${folder}, try`}:`);
  note(`  slotmesh ${runArguments}`);
}

function filesFor(folder: string): Record<string, string> {
  const own = (path: string): string => readFileSync(join(ownFolder, path), 'utf8');
  const json = (value: object): string => `${JSON.stringify(value, undefined, 2)}\n`;
  const name = basename(resolve(folder))
    .toLowerCase()
    .replace(/[^a-z0-9-]+/g, '-')
    .replace(/^-+/, '');
  return {
    'app.ts': own('examples/word-count/app.ts').replaceAll('examples/word-count/', ''),
    'sample.txt': own('examples/word-count/sample.txt'),
    'package.json': json({
      name: name || 'app',
      private: true,
      type: 'module',
      scripts: { start: `slotmesh ${runArguments}`, dev: 'slotmesh dev app.ts', typecheck: 'tsc' },
      // The copy that is running, since a name alone would install whatever a registry has under it.
      dependencies: { slotmesh: `file:${ownFolder}` },
      devDependencies: { typescript: JSON.parse(own('package.json')).devDependencies.typescript },
    }),
    'tsconfig.json': json({
      compilerOptions: {
        target: 'es2023',
        module: 'nodenext',
        strict: true,
        noEmit: true,
        allowImportingTsExtensions: true,
        skipLibCheck: true,
      },
    }),
  };
}
