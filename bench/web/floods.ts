// What one subject can do to keep a node busy. Its key has the subject's name.
import type { WebClient } from 'slotmesh/web';

/** Messages in the flooder's room before it starts. */
export const historyLength = 20_000;
const largeText = 'x'.repeat(200 * 1024);

interface Flood {
  /** Loops for each connection. */
  readonly width: number;
  /** Tells of each call that is answered, or publication that comes. */
  step(page: WebClient, onServed: () => void): Promise<void>;
}

const timeoutMs = 3_600_000;

export const floods: Record<string, Flood> = {
  calls: {
    width: 1000,
    step: (page, onServed) => page.request('add', { key: page.subject, n: 1 }, { timeoutMs }).then(onServed),
  },
  'large payloads': {
    width: 16,
    step: (page, onServed) =>
      page.send('say', { room: page.subject, id: 0, text: largeText }, { timeoutMs }).then(onServed),
  },
  'subscriptions from the start': {
    width: 100,
    async step(page, onServed) {
      for await (const _ of page.subscribe('messages', { key: page.subject, from: 'start', follow: false })) onServed();
    },
  },
};
