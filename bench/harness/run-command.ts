import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { pipeline } from 'node:stream/promises';
import { commandFile } from './built.ts';
import { eachLine } from './lines.ts';
import { lastOutputOf } from './servers.ts';

export interface CommandOptions {
  /** For its stdin, read only as fast as the command takes it. */
  readonly input?: Iterable<string>;
  /** Is given each line of its stdout. */
  readonly take?: (line: string) => void;
  readonly signal?: AbortSignal;
  readonly cwd?: string;
  readonly env?: NodeJS.ProcessEnv;
}

/** Runs `slotmesh` to its end. Rejects, with what it wrote to stderr, unless it exits with 0. */
export async function runCommand(
  args: readonly string[],
  { input = [], take = () => {}, signal, cwd, env }: CommandOptions,
): Promise<void> {
  const child = spawn(process.execPath, [commandFile, ...args], { signal, cwd, env: { ...process.env, ...env } });
  const lastOutput = lastOutputOf(child.stderr);
  // A command that fails stops reading, and its own message says more than the broken pipe.
  const feeding = pipeline(input, child.stdin).catch(() => {});
  const [[status]] = await Promise.all([once(child, 'close'), eachLine(child.stdout, take), feeding]);
  if (status !== 0) throw new Error(`slotmesh ${args[0]} ended with ${status}: ${lastOutput()}`);
}
