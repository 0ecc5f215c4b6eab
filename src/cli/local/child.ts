// The program of a node that a launcher starts. It does not outlive the launcher.
import { checkOptions } from '../../app/options.ts';
import { failureOf, SlotmeshError } from '../../base/errors.ts';
import { evaluateApp } from '../../node/deploy/load-app.ts';
import type { Node } from '../../node/node.ts';
import { exit, exitNow, exitStatus, onStopSignal, report } from '../exit.ts';
import { serve } from '../serve.ts';
import type { FromChild, ToChild } from './messages.ts';

/** Longer than a hand-over may take. Nobody is left to end an orphan that is stuck. */
const orphanMs = 9000;

const stopping = new AbortController();
let announce: (node: Node) => void;
const started = new Promise<Node>((resolve) => {
  announce = resolve;
});

function tell(message: FromChild): Promise<unknown> {
  return new Promise((resolve) => process.send!(message, resolve));
}

async function start({ options, app, staysUp }: ToChild & { kind: 'start' }): Promise<void> {
  started
    .then((node) => node.joined())
    .then(
      () => tell({ kind: 'joined' }),
      () => {},
    );
  try {
    await serve({ options, app, staysUp, stop: stopping.signal, onStarted: announce });
    if (!stopping.signal.aborted) await tell({ kind: 'removed' });
    await exit(0);
  } catch (error) {
    if (error instanceof SlotmeshError) await tell({ kind: 'failed', failure: failureOf(error, error.code) });
    else report(error);
    await exit(exitStatus.failure);
  }
}

async function reload({ app: compiled, isChecked }: ToChild & { kind: 'reload' }): Promise<void> {
  try {
    const app = checkOptions(await evaluateApp(compiled));
    const node = await started;
    await node.joined();
    if (isChecked) node.host.app = app;
    else await node.runOwnApp(app);
    await tell({ kind: 'reloaded', failure: undefined });
  } catch (error) {
    await tell({ kind: 'reloaded', failure: failureOf(error, 'BAD_APP') });
  }
}

// One Ctrl-C arrives twice, from the terminal and from the launcher, so only the launcher counts signals.
onStopSignal(() => stopping.abort());
process.on('message', (message: ToChild) => void (message.kind === 'start' ? start(message) : reload(message)));
process.on('disconnect', () => {
  stopping.abort();
  setTimeout(() => exitNow(exitStatus.failure), orphanMs).unref();
});
if (!process.connected) exitNow(exitStatus.failure);
