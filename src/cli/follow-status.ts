// Waits that take as long as they take, provided that the cluster is getting on with them.
import { setTimeout as sleep } from 'node:timers/promises';
import { type ErrorCode, SlotmeshError } from '../base/errors.ts';
import type { Client } from '../client/client.ts';
import type { WaitOptions } from '../client/deadline.ts';
import type { ClusterStatus } from '../client/status.ts';
import { counted, showProgress } from './output.ts';

const pollMs = 200;
/** Outlasts the 20 s after which a stuck node ends itself, its restart, and the retry of the event that stuck it. */
const stalledMsDefault = 60_000;

/** These are about the wait itself. Any other failure of `settled` is that of an event. */
const waitCodes: readonly ErrorCode[] = ['TIMEOUT', 'ABORTED', 'CLOSED', 'UNREACHABLE', 'UNAUTHORIZED', 'FORBIDDEN'];

export interface Following {
  /** How long the progress may stay the same. */
  readonly timeoutMs: number | undefined;
  readonly signal?: AbortSignal;
  /** How far things are, in words, or `undefined` once they are done. */
  progress(status: ClusterStatus): string | undefined;
}

/** Polls the status and shows the progress, until that is done or has stood still for too long. */
export async function followStatus(client: Client, { timeoutMs, signal, progress }: Following): Promise<void> {
  let last = { text: '', sinceMs: 0 };
  try {
    for (;;) {
      await sleep(pollMs, undefined, { signal });
      const status = await client.status({ timeoutMs: timeoutMs ?? stalledMsDefault, signal });
      const text = progress(status);
      if (text === undefined) return;
      showProgress(text);
      // A healthy cluster that shows no progress is in a slow handler, which has a time limit of its own.
      const isExcused = timeoutMs === undefined && status.healthy;
      if (text !== last.text || isExcused) last = { text, sinceMs: performance.now() };
      const stalledMs = timeoutMs ?? stalledMsDefault;
      if (performance.now() - last.sinceMs < stalledMs) continue;
      throw new SlotmeshError(
        'TIMEOUT',
        [`no progress in ${stalledMs} ms: ${text}`, ...status.notes].join('; '),
        'unknown',
      );
    }
  } finally {
    showProgress('');
  }
}

export function handledBy({ nodes }: ClusterStatus): number {
  return nodes.reduce((sum, { handled = 0 }) => sum + handled, 0);
}

/** Waits until all that the client sent has run. Resolves with the first failure, if some became dead letters. */
export async function settle(
  client: Client,
  timeoutMs: number | undefined,
  wait: (options: WaitOptions) => Promise<void> = (options) => client.settled(options),
): Promise<SlotmeshError | undefined> {
  const done = new AbortController();
  const { signal } = done;
  const progress = (status: ClusterStatus): string =>
    `${counted(handledBy(status), 'event')} handled, ${status.backlog} waiting`;
  try {
    await Promise.race([
      wait({ timeoutMs: Number.POSITIVE_INFINITY, signal }),
      followStatus(client, { timeoutMs, signal, progress }),
    ]);
    return undefined;
  } catch (error) {
    if (error instanceof SlotmeshError && !waitCodes.includes(error.code)) return error;
    throw error;
  } finally {
    done.abort();
    showProgress('');
  }
}
