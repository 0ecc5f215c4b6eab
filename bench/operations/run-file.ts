import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { nodeCount } from '../harness/contender.ts';
import { checkTotals, WordLoad } from '../harness/load.ts';
import { appFileOf } from '../harness/mesh.ts';
import { runCommand } from '../harness/run-command.ts';
import { megabyte } from '../harness/usage.ts';
import { totalIn } from '../interfaces/command.ts';
import { msOf, type Scenario } from './scenario.ts';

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

    const args = ['run', appFileOf('workloads'), file, '--event', 'line', '--nodes', `${nodeCount}`, '--dump', 'tally'];
    const runMs: number[] = [];
    while (runMs.length < rounds) {
      const lines: string[] = [];
      runMs.push(await msOf(() => runCommand(args, { cwd: folder, take: (line) => lines.push(line) })));
      checkTotals(lines.map(totalIn), load.expected());
    }
    return { 'run, ms': runMs };
  },
};
