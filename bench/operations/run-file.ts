import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isDeepStrictEqual, promisify } from 'node:util';
import { WordLoad } from '../harness/load.ts';
import { commandFile, root } from '../harness/mesh.ts';
import { megabyte, msOf, type Scenario } from './scenario.ts';

const rounds = 3;

/** The whole of `slotmesh run` on a megabyte of text and three nodes, from the command to its exit. */
export const runFile: Scenario = {
  name: 'run',
  async run({ folder }) {
    const load = new WordLoad();
    let text = '';
    while (text.length < megabyte) text += `${load.next()}\n`;
    const file = join(folder, 'input.txt');
    writeFileSync(file, text);

    const command = [commandFile, 'run', join(root, 'bench/apps/workloads.ts'), file];
    const flags = ['--event', 'line', '--nodes', '3', '--dump', 'tally'];
    const runMs: number[] = [];
    while (runMs.length < rounds) {
      const running = promisify(execFile)(process.execPath, [...command, ...flags], { cwd: folder });
      runMs.push(await msOf(() => running));
      const rows = (await running).stdout
        .trim()
        .split('\n')
        .map((line) => JSON.parse(line));
      const counts = new Map(rows.map(({ key, state }) => [key, state.total]));
      if (!isDeepStrictEqual(counts, load.expected())) throw new Error('the counts are wrong');
    }
    return { 'run, ms': runMs };
  },
};
