// The process in which `tryApp` loads a bundle. The node ends it.
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { messageOf } from '../../base/errors.ts';
import type { CompiledApp } from './compile-app.ts';
import { evaluateApp } from './load-app.ts';
import { loadMaxMs, type Verdict } from './trial.ts';

/** What the top level starts and does not await gets this long to fail. */
const lingerMs = 100;

const tell = (verdict: Verdict): void => void process.send!({ verdict });

// Should the node die first, an app that spins would otherwise keep a core for ever.
new Worker(`setTimeout(() => process.kill(process.pid, 'SIGKILL'), ${2 * loadMaxMs})`, { eval: true });

process.on('uncaughtException', (error) => tell({ failure: messageOf(error) }));
process.once('disconnect', () => process.exit());
process.once('message', async (app: CompiledApp) => {
  try {
    await evaluateApp(app);
    await sleep(lingerMs);
    tell({});
  } catch (error) {
    tell({ failure: messageOf(error).replace(`cannot load ${app.file}: `, '') });
  }
});
