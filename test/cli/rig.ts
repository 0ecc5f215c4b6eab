import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { StringDecoder } from 'node:string_decoder';
import { fileURLToPath } from 'node:url';
import { afterAll } from 'vitest';
import { commandFile } from '../cluster/harness/node-process.ts';
import { reservePort } from '../cluster/harness/ports.ts';
import { until } from '../cluster/harness/until.ts';
import { briefRunFlags } from '../v8-flags.ts';

export const inProject = (path: string) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const wordCount = inProject('examples/word-count/app.ts');
export const secret = 's'.repeat(32);
export const shop = inProject('test/cli/apps/shop.ts');

/** A user's folder, outside any package, in which the real command is run. */
export function workplace() {
  const folder = mkdtempSync(join(tmpdir(), 'slotmesh-cli-'));
  const children: ChildProcess[] = [];
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('SLOTMESH_'));
  const baseEnv = { ...Object.fromEntries(inherited), SLOTMESH_SECRET: secret };
  afterAll(async () => {
    const ids = children.filter((child) => child.exitCode === null && !child.signalCode).map(({ pid }) => pid!);
    const all = [...ids, ...ids.flatMap(childrenOf)];
    for (const child of children) child.kill('SIGKILL');
    await gone(all);
    rmSync(folder, { recursive: true, force: true });
  });

  /** The command is in a process group of its own, as a shell would start it. */
  function start(args: readonly (string | number)[], env = {}) {
    const options = { cwd: folder, env: { ...baseEnv, ...env }, detached: true };
    const child = spawn(process.execPath, [...briefRunFlags, commandFile, ...args.map(String)], options);
    children.push(child);
    const seen = { stdout: '', stderr: '' };
    for (const name of ['stdout', 'stderr'] as const) {
      const decoder = new StringDecoder();
      child[name].on('data', (chunk) => {
        seen[name] += decoder.write(chunk);
      });
    }
    const chunks: Buffer[] = [];
    child.stdout.on('data', (chunk) => chunks.push(chunk));
    child.stdin.on('error', () => {});
    const done = once(child, 'close').then(([status]) => ({
      status,
      ...seen,
      get rows() {
        return seen.stdout.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
      },
    }));
    const says = (pattern: RegExp) =>
      until(`${pattern}`, () => pattern.test(seen.stdout + seen.stderr) || Promise.reject(seen.stderr));
    return { child, done, says, chunks };
  }

  function slotmesh(args: readonly (string | number)[], { input = '', env = {} } = {}) {
    const { child, done } = start(args, env);
    child.stdin.end(input);
    return done;
  }

  function write(name: string, text: string | Buffer) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  }

  return { folder, start, slotmesh, write };
}

export function childrenOf(id: number): number[] {
  return (spawnSync('pgrep', ['-P', String(id)], { encoding: 'utf8' }).stdout.match(/\d+/g) ?? []).map(Number);
}

/** An orphan that has ended stays a zombie where nobody reaps it. */
export function gone(ids: readonly number[]) {
  const states = () => spawnSync('ps', ['-o', 'stat=', '-p', ids.join()], { encoding: 'utf8' }).stdout;
  return until(`processes ${ids} to end`, () => !/^\s*[^Z\s]/m.test(states()));
}

/** The first of `count` consecutive free ports. */
export async function freeAddress(count = 1): Promise<string> {
  for (;;) {
    const { port } = await reservePort();
    const others = Array.from({ length: count - 1 }, (_, index) => isFree(port + 1 + index));
    if ((await Promise.all(others)).every(Boolean)) return `127.0.0.1:${port}`;
  }
}

function isFree(port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const probe = createServer().on('error', () => resolve(false));
    probe.listen(port, '127.0.0.1', () => probe.close(() => resolve(true)));
  });
}
