import type { Run } from '../../app/workflows/record.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { toJson } from '../../base/json.ts';
import type { Client } from '../../client/client.ts';
import type { WaitOptions } from '../../client/deadline.ts';
import type { Whereabouts } from '../../client/status.ts';
import type { AppOutline } from '../../wire/calls.ts';
import type { PendingTimer } from '../../wire/repair.ts';
import { excerpt } from './excerpt.ts';

const stateCharacters = 100_000;
const timersShown = 200;

export interface StateView {
  readonly unit: string;
  /** Indented JSON, or why this unit cannot read its state. */
  readonly text: string;
  /** Only one that is whole can be edited. Of a workflow's run, the text is the status. */
  readonly kind: 'whole' | 'cut' | 'unreadable' | 'run';
}

export interface KeyView {
  readonly where: Whereabouts;
  readonly states: readonly StateView[];
}

export async function viewKey(client: Client, key: string, wait: WaitOptions): Promise<KeyView> {
  const [where, { units }] = await Promise.all([client.where(key, wait), client.outline(wait)]);
  const reads = units.filter(({ hasState }) => hasState).map((unit) => viewState(client, unit, key, wait));
  return { where, states: (await Promise.all(reads)).flat() };
}

export interface Timers {
  readonly earliest: readonly PendingTimer[];
  readonly count: number;
}

/** Apart from the states, since this waits a while for the key's backlog. */
export async function viewTimers(client: Client, key: string, wait: WaitOptions): Promise<Timers> {
  const timers = await client.admin.timers(key, wait);
  return { earliest: timers.slice(0, timersShown), count: timers.length };
}

async function viewState(
  client: Client,
  { name: unit, isWorkflow }: AppOutline['units'][number],
  key: string,
  wait: WaitOptions,
): Promise<StateView[]> {
  try {
    const state = await stateNow(client, unit, key, wait);
    if (state === undefined) return [];
    if (isWorkflow) return [{ unit, text: (state as Run).status, kind: 'run' }];
    const text = JSON.stringify(JSON.parse(toJson(state)), null, 2);
    return [{ unit, text: excerpt(text, stateCharacters), kind: text.length > stateCharacters ? 'cut' : 'whole' }];
  } catch (error) {
    // One unit's trouble with its state must not hide the others'.
    if (!(error instanceof SlotmeshError && ['HANDLER_FAILED', 'TOO_LARGE'].includes(error.code))) throw error;
    return [{ unit, text: error.message, kind: 'unreadable' }];
  }
}

/** `get` would wait for the key's backlog, and a key with a backlog is just the one that an operator looks up. */
export async function stateNow(client: Client, unit: string, key: string, wait: WaitOptions): Promise<unknown> {
  for await (const state of client.watch(unit, key, wait)) return state;
  throw new SlotmeshError('CLOSED', 'the node is stopping; ask another');
}
