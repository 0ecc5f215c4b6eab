// Follows docs/tutorial.md in a real shell. Each fenced block is a step, by its language:
//
//   ts, html   a file, which its first line names
//   diff       a change to such a file
//   console    commands after `$ `, each with what it prints, where `…` stands for any text
//   text       what the page shows: on opening it, and then after each further click
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { transformSync } from 'esbuild';
import { expect, onTestFinished, test } from 'vitest';
import * as slotmesh from '../../src/index.ts';
import { testApp } from '../../src/testing/index.ts';
import { commandFile } from '../cluster/harness/node-process.ts';
import { reservePort } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';
import { briefRunFlags } from '../v8-flags.ts';
import { childrenOf, gone, inProject, workplace } from './rig.ts';

const { folder, write } = workplace();
const project = 'shop';
const readmeProgram = blocksOf(readFileSync(inProject('README.md'), 'utf8'))[0].text;
const tutorialPorts = /\b(?:[78]40[0-2]|3000)\b/g;

/** `npm install` links the packages of this checkout, and `npx` runs one of those. npm's scripts are run by npm. */
const standIns = `
npx() { "node_modules/.bin/$@"; }
npm() {
  [ "$1" = install ] || { command npm "$@"; return; }
  shift
  for name in @types tsx typescript "$@"; do ln -s "$PACKAGES/$name" node_modules/; done
  for name in tsx tsc "$@"; do [ ! -e "$PACKAGES/.bin/$name" ] || ln -s "$PACKAGES/.bin/$name" node_modules/.bin/; done
  echo added
}`;

function blocksOf(markdown: string) {
  return [...markdown.matchAll(/^```(\w*)\n(.*?)\n```$/gms)].map(([, language, text]) => ({ language, text }));
}

function patternOf(printed: string): RegExp {
  const parts = printed.split('…').map((part) => part.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&'));
  return new RegExp(`^${parts.join('.*')}$`, 's');
}

function fileNamedIn(text: string): string {
  const name = /^ ?(?:\/\/|<!--) ([\w.]+)/.exec(text)?.[1];
  if (!name) throw new Error(`this block does not name its file:\n${text}`);
  return join(project, name);
}

function applyDiff(diff: string): void {
  const name = fileNamedIn(diff);
  const lines = diff.split('\n').slice(1);
  const without = (sign: string) => lines.flatMap((line) => (line[0] === sign ? [] : [line.slice(1)])).join('\n');
  const before = readFileSync(join(folder, name), 'utf8');
  expect(before).toContain(without('+'));
  write(name, before.split(without('+')).join(without('-')));
}

/** A user's terminal, in which `slotmesh` is installed and has never been used. */
function openShell(cluster: string) {
  const asTerminal = write('bin/terminal.cjs', 'process.stdout.isTTY = true;');
  const command = [process.execPath, ...briefRunFlags, '--require', asTerminal, commandFile];
  chmodSync(write('bin/slotmesh', `#!/bin/sh\nexec '${command.join("' '")}' "$@"\n`), 0o755);
  const env = {
    PATH: `${join(folder, 'bin')}:${process.env.PATH}`,
    HOME: folder,
    PACKAGES: inProject('node_modules'),
    SLOTMESH_CLUSTER: cluster,
    // What a terminal gets without asking.
    NODE_OPTIONS: '--test-reporter=spec',
    npm_config_offline: 'true',
    npm_config_update_notifier: 'false',
  };
  const shell = spawn('bash', { cwd: folder, env, detached: true, stdio: ['pipe', 'pipe', 'ignore'] });
  onTestFinished(async () => {
    const ids = [shell.pid!, ...childrenOf(shell.pid!)];
    process.kill(-shell.pid!, 'SIGKILL');
    await gone(ids);
  });
  let output = '';
  shell.stdout.setEncoding('utf8').on('data', (text) => {
    output += text;
  });
  shell.stdin.write(`exec 2>&1\n${standIns}\n`);

  const ending = /<exit (\d+)>\n/;
  // The shell tells of a killed job when it pleases.
  const printed = () =>
    output
      .replace(ending, '')
      .replace(/^bash: .* Killed .*\n/m, '')
      .trim();

  async function run(line: string) {
    output = '';
    shell.stdin.write(`{ ${line}\n} </dev/null; echo "<exit $?>"\n`);
    while (!ending.test(output)) await once(shell.stdout, 'data', { signal: AbortSignal.timeout(90_000) });
    return { line, status: Number(ending.exec(output)![1]), printed: printed() };
  }

  async function follow(line: string, expected: string): Promise<void> {
    const pattern = patternOf(expected);
    const matches = (text: string) => pattern.test(text) || Promise.reject(`${line} printed: ${text}`);
    if (line === 'slotmesh status') {
      // The one command that the reader is told to repeat.
      await until(expected, async () => matches((await run(line)).printed));
    } else if (line.includes(' & ')) {
      await run(line);
      await until(expected, () => matches(printed()));
    } else {
      const status = expected.startsWith('slotmesh: ') ? 1 : 0;
      expect(await run(line)).toEqual({ line, status, printed: expect.stringMatching(pattern) });
    }
  }

  return { run, follow };
}

function openPage(url: string) {
  const worker = new Worker(new URL('page-stand-in.mjs', import.meta.url), { workerData: url, execArgv: [] });
  onTestFinished(async () => void (await worker.terminate()));
  let shown = '';
  worker.on('message', (text) => (shown = text)).on('error', (error) => (shown = String(error)));
  return {
    click: () => worker.postMessage('click'),
    shows: (text: string) => until(`the page to show ${text}`, () => shown === text || Promise.reject(shown)),
  };
}

test('the tutorial works as it is written', async () => {
  const tutorial = readFileSync(inProject('docs/tutorial.md'), 'utf8');
  const ports: Record<string, number> = {};
  for (const written of new Set(tutorial.match(tutorialPorts))) {
    const { port, release } = await reservePort();
    ports[written] = port;
    onTestFinished(release);
  }
  const blocks = blocksOf(tutorial.replace(tutorialPorts, (written) => String(ports[written])));
  const { run, follow } = openShell(`127.0.0.1:${ports[7400]}`);
  let page: ReturnType<typeof openPage> | undefined;

  async function take({ language, text }: (typeof blocks)[number]): Promise<void> {
    if (language === 'console') {
      for (const step of text.split(/^\$ /m).slice(1)) {
        const [line, ...printed] = step.trim().split('\n');
        await follow(line, printed.join('\n'));
      }
    } else if (language === 'text') {
      page?.click();
      page ??= openPage(`http://127.0.0.1:${ports[3000]}`);
      await page.shows(text);
    } else if (language === 'diff') applyDiff(text);
    else write(fileNamedIn(text), `${text}\n`);
  }

  // In the project, the README's program is type-checked with the tutorial's files.
  const [makeProject, ...steps] = blocks;
  await take(makeProject);
  write(join(project, 'words.ts'), readmeProgram);
  for (const step of steps) await take(step);
  expect(page).toBeDefined();
  // Ends only if the last step has stopped all that the tutorial started.
  await run('wait');
});

test("the README's first program counts words", async () => {
  const { code } = transformSync(readmeProgram, { loader: 'ts', format: 'cjs' });
  const module = { exports: {} as { default: slotmesh.App } };
  new Function('module', 'require', code)(module, (name: string) => ({ slotmesh })[name]);
  const { client, advance, close } = await testApp(module.exports.default);
  onTestFinished(close);
  await client.send(await client.event('line'), { text: 'To be, or not to be' });
  await advance(0);
  expect(await client.get('tally', 'to')).toEqual({ n: 2 });
});
