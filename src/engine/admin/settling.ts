import type { Clock } from '../../base/world.ts';
import type { NodeCalls } from '../../wire/calls.ts';
import type { BatchLoop } from '../batch-loop.ts';
import type { InFlightCounts } from '../in-flight.ts';
import { news } from './reads.ts';

export interface SettlingParts {
  readonly clock: Clock;
  readonly loop: BatchLoop;
  readonly inFlight: InFlightCounts;
  /** The epoch, and whether every slot that the node owns in it is served. */
  steadiness(): { epoch: number; isSteady: boolean };
}

/** Answers one poll of a client's `settled`: when its events here have all run, or after a while. */
export function settleCall({ clock, loop, inFlight, steadiness }: SettlingParts): NodeCalls['settle'] {
  return async ({ client, barrier }) => {
    const isIdle = (): boolean => inFlight.upTo(client, barrier).count === 0;
    if (!isIdle()) {
      await news(clock, (wake) => {
        const listener = (): void => void (isIdle() && wake());
        inFlight.listeners.add(listener);
        return () => inFlight.listeners.delete(listener);
      });
    }
    return loop.write(() => {
      const { epoch, isSteady } = steadiness();
      const { count, changes } = inFlight.upTo(client, barrier);
      return { epoch, changes, isIdle: isSteady && count === 0 };
    });
  };
}
