import { setImmediate as endOfTurn } from 'node:timers/promises';

/** Bounds what one commit can emit or reject, and how long it holds up its node or its table. */
const batchItemsMax = 1000;

/**
 * Gathers the items that are ready, and reads one batch ahead while the caller works. It never waits to fill a batch.
 * A batch is over `bytesMax` only if it is a single item. Items read before a failure come before it.
 */
export async function* batched<Item extends { readonly bytes: number }>(
  items: AsyncIterable<Item>,
  bytesMax: number,
): AsyncGenerator<Item[], void> {
  let batch: Item[] = [];
  let bytes = 0;
  let isOver = false;
  // The reader waits only on a full batch and the caller only on an empty one, so there is one sleeper at most.
  let wake = (): void => {};
  const change = (): Promise<void> =>
    new Promise((resolve) => {
      wake = resolve;
    });

  async function readAhead(): Promise<void> {
    try {
      for await (const item of items) {
        const isFull = batch.length >= batchItemsMax || (batch.length > 0 && bytes + item.bytes > bytesMax);
        if (isFull && !isOver) await change();
        if (isOver) return;
        bytes += item.bytes;
        if (batch.push(item) === 1) wake();
      }
    } finally {
      isOver = true;
      wake();
    }
  }

  const reading = readAhead();
  reading.catch(() => {});
  try {
    while (batch.length > 0 || !isOver) {
      if (batch.length === 0) await change();
      await endOfTurn();
      const taken = batch;
      [batch, bytes] = [[], 0];
      wake();
      if (taken.length > 0) yield taken;
    }
    await reading;
  } finally {
    isOver = true;
    wake();
  }
}
