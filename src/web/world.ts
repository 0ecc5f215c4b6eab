import type { Random } from '../base/random.ts';
import type { Clock } from '../base/world.ts';

/** What the client needs of a runtime's `WebSocket`. */
export interface WebSocketLike {
  // biome-ignore lint/suspicious/noExplicitAny: each runtime has event types of its own
  addEventListener(type: 'open' | 'message' | 'close' | 'error', listener: (event: any) => void): void;
  send(message: string): void;
  close(): void;
}

/** All that the client knows of the outside. The simulator hands in fake ones. */
export interface WebWorld {
  readonly clock: Pick<Clock, 'now' | 'wall' | 'after' | 'soon'>;
  readonly random: Random;
  dial(url: string): WebSocketLike;
}

/** `setTimeout` fires at once past this delay. */
const delayMaxMs = 2 ** 31 - 1;

export function runtimeWorld(Socket: new (url: string) => WebSocketLike): WebWorld {
  return {
    clock: {
      now: () => performance.now(),
      wall: () => Date.now(),
      after(delayMs, task) {
        const timer = setTimeout(task, Math.min(delayMs, delayMaxMs));
        return () => clearTimeout(timer);
      },
      // A timer would wait a second in a tab that is hidden, and for ever in one that is closing.
      soon: (task) => queueMicrotask(task),
    },
    random: () => crypto.getRandomValues(new Uint32Array(1))[0]! / 2 ** 32,
    dial: (url) => new Socket(url),
  };
}
