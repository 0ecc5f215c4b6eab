// In a process that exists to run a node, an app's carelessness must not take the node's slots down.
import { Bug, messageOf, SlotmeshError } from '../base/errors.ts';
import { framesOf } from '../base/stack.ts';
import type { Log } from '../base/world.ts';
import { exitNow, report } from './exit.ts';

/** From here on `process.exit` throws, as does any other failure of a handler. */
export function denyExit(): void {
  process.exit = (): never => {
    throw new Error('an app may not call process.exit(): it would stop every key of its node');
  };
}

/** Logs what an app's code throws outside any handler. An error of our own ends the process. */
export function surviveStrayErrors(log: Pick<Log, 'error'>): void {
  const settle = (error: unknown, isOurs: boolean, what: string): void => {
    if (isOurs || error instanceof Bug) exitNow(report(error));
    log.error({ stack: stackOf(error) }, `the app left ${what}: ${messageOf(error)}`);
  };
  process.on('unhandledRejection', (error) => {
    settle(error, authorOf(error) === 'slotmesh' && !(error instanceof SlotmeshError), 'a rejection unhandled');
  });
  // An exception that names nobody may have cut our own work short, which a rejection cannot.
  process.on('uncaughtException', (error) => settle(error, authorOf(error) !== 'app', 'an exception uncaught'));
}

function stackOf(error: unknown): string {
  return error instanceof Error ? String(error.stack) : '';
}

/** Whose code was on the stack. Node.js itself and installed packages work for both, and count for neither. */
function authorOf(error: unknown): 'app' | 'slotmesh' | undefined {
  // We throw nothing but errors.
  if (!(error instanceof Error)) return 'app';
  const authors = framesOf(error).map(({ author }) => author);
  return (['app', 'slotmesh'] as const).find((author) => authors.includes(author));
}
