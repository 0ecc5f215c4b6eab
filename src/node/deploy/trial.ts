// A bundle is first loaded in a process of its own, where it can hang, exit or crash and cost the node nothing.
import { fork } from 'node:child_process';
import { packageFile } from '../../base/installation.ts';
import { badApp } from './build-app.ts';
import type { CompiledApp } from './compile-app.ts';

/** Long enough to connect to a database at the top level. A trial and the real load fit in a caller's 30 s. */
export const loadMaxMs = 10_000;

/** The trial's only message: the error that it met, if any. */
export interface Verdict {
  readonly failure?: string;
}

const programFile = packageFile('dist/node/deploy/trial-program.js');

export const tooSlow = `it was still loading after ${loadMaxMs / 1000} s`;

/** Rejects with `BAD_APP` unless the app loads. */
export async function tryApp(app: CompiledApp, signal: AbortSignal): Promise<void> {
  const child = fork(programFile, { execArgv: [], stdio: 'ignore', signal, killSignal: 'SIGKILL' });
  let timer: NodeJS.Timeout | undefined;
  try {
    await new Promise<void>((resolve, reject) => {
      const fail = (cause: string): void => reject(badApp(app.file, cause));
      timer = setTimeout(fail, loadMaxMs, tooSlow);
      child.on('error', (error) => fail(error.message));
      child.on('close', (status, killedBy) => fail(`it ended its process with ${killedBy ?? `status ${status}`}`));
      child.on('message', (message: { verdict?: Verdict } | null) => {
        // The app may send messages of its own, as for a process manager.
        if (message?.verdict?.failure !== undefined) fail(message.verdict.failure);
        else if (message?.verdict) resolve();
      });
      child.send(app);
    });
  } finally {
    clearTimeout(timer);
    child.kill('SIGKILL');
  }
}
