import { SlotmeshError } from '../../base/errors.ts';
import { toJson } from '../../base/json.ts';
import type { Client } from '../../client/client.ts';
import type { WaitOptions } from '../../client/deadline.ts';
import type { Whereabouts } from '../../client/status.ts';
import type { PendingTimer } from '../../wire/repair.ts';
import { excerpt } from './excerpt.ts';

const stateCharacters = 100_000;
const timersShown = 200;

export interface StateView {
  readonly unit: string;
  /** Indented JSON, or why this unit cannot read its state. */
  readonly text: string;
  /** Only one that is whole can be edited. */
  readonly kind: 'whole' | 'cut' | 'unreadable';
}

/** All that the cluster holds for one key. */
export interface KeyView {
  readonly where: Whereabouts;
  readonly states: readonly StateView[];
  /** The earliest. */
  readonly timers: readonly PendingTimer[];
  readonly timerCount: number;
}

export async function viewKey(client: Client, key: string, wait: WaitOptions): Promise<KeyView> {
  const [where, { units }] = await Promise.all([client.where(key, wait), client.outline(wait)]);
  const reads = units.filter(({ hasState }) => hasState).map(({ name }) => viewState(client, name, key, wait));
  const [timers, ...states] = await Promise.all([client.admin.timers(key, wait), ...reads]);
  return { where, states: states.flat(), timers: timers.slice(0, timersShown), timerCount: timers.length };
}

async function viewState(client: Client, unit: string, key: string, wait: WaitOptions): Promise<StateView[]> {
  try {
    const state = await stateNow(client, unit, key, wait);
    if (state === undefined) return [];
    const text = JSON.stringify(JSON.parse(toJson(state)), null, 2);
    return [{ unit, text: excerpt(text, stateCharacters), kind: text.length > stateCharacters ? 'cut' : 'whole' }];
  } catch (error) {
    // One unit's trouble with its state must not hide the others'.
    if (!(error instanceof SlotmeshError && ['HANDLER_FAILED', 'TOO_LARGE'].includes(error.code))) throw error;
    return [{ unit, text: error.message, kind: 'unreadable' }];
  }
}

/** `get` would wait for the key's backlog, and a key with a backlog is just the one that an operator looks up. */
async function stateNow(client: Client, unit: string, key: string, wait: WaitOptions): Promise<unknown> {
  for await (const state of client.watch(unit, key, wait)) return state;
  throw new SlotmeshError('CLOSED', 'the node is stopping; ask another');
}
