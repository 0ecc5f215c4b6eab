import type { App } from '../app/app.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { Client } from './client.ts';
import type { WaitOptions } from './deadline.ts';

/** A window that feeds an earlier one needs a further pass. One that feeds itself may never be done. */
const passesMax = 100;

/**
 * Ends the input: waits for all that the client has sent, then closes every open window, unit by unit in the app's
 * order, so that each sees all that earlier ones emit. Like `settled` it rejects if an event became a dead letter, but
 * only after closing the rest. `timeoutMs` bounds each step.
 *
 * @example
 * await client.sendAll(Reading, readings);
 * await closeWindows(client, app);
 */
export async function closeWindows(client: Client, app: App, options?: WaitOptions): Promise<void> {
  let failure: SlotmeshError | undefined;
  const settle = (): Promise<void> =>
    client.settled(options).catch((error: SlotmeshError) => {
      if (!['HANDLER_FAILED', 'HOP_LIMIT', 'INVALID_EVENT', 'UNKNOWN_EVENT'].includes(error.code)) throw error;
      failure ??= error;
    });
  const units = [...app.units.values()].filter(({ windows }) => windows);

  await settle();
  // It is done once every unit in a row has been left with nothing open, and none has closed anything since.
  for (let step = 0, done = 0; done < units.length; step++, done++) {
    const unit = units[step % units.length]!;
    if (step >= passesMax * units.length) {
      throw new SlotmeshError('BAD_APP', `closing window "${unit.name}" keeps opening more; does it feed itself?`);
    }
    if ((await client.sendAll(unit.windows!.end, client.openWindows(unit, options), options)) === 0) continue;
    await settle();
    done = -1;
  }
  if (failure) throw failure;
}
