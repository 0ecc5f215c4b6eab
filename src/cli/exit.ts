import { SlotmeshError } from '../base/errors.ts';
import { flush, note } from './output.ts';

export const exitStatus = { failure: 1, usage: 2 } as const;

/** Kept from before an app's code is denied `process.exit`. */
export const exitNow: (status?: number) => never = process.exit.bind(process);

/** Ends the process once its output is written, whatever timers or sockets an app has left open. */
export async function exit(status?: number): Promise<never> {
  await flush();
  return exitNow(status ?? Number(process.exitCode ?? 0));
}

/** A mistake on the command line, which ends the command with status 2. */
export function usageError(causeAndFix: string): SlotmeshError {
  return new SlotmeshError('BAD_SETTING', causeAndFix);
}

/** Tells of the error that ends a command, and returns the exit status. Only a bug gets more than one line. */
export function report(error: unknown): number {
  if (!(error instanceof SlotmeshError)) {
    console.error('slotmesh: internal error:', error);
    return exitStatus.failure;
  }
  note(`slotmesh: ${error.message}`);
  return error.code === 'BAD_SETTING' ? exitStatus.usage : exitStatus.failure;
}

/** For a failure after which the command goes on. */
export function noteFailure(error: SlotmeshError): void {
  process.exitCode = report(error);
}

const stopSignals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Calls back at each signal that asks the process to stop, with the number of those before it. */
export function onStopSignal(listener: (signal: NodeJS.Signals, earlier: number) => void): void {
  let count = 0;
  for (const signal of stopSignals) process.on(signal, () => listener(signal, count++));
}
