// Choosing dead letters, and retrying or dropping the chosen ones.
import { toKey } from '../app/event.ts';
import { shown } from '../app/name.ts';
import { refuseUndefined } from '../app/options.ts';
import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import { randomId } from '../base/random.ts';
import type { DeadLetter, LetterRetry, PageOf } from '../wire/calls.ts';
import { type LetterChoice, type LetterFilter, type LetterPlace, letterFields } from '../wire/letter-filter.ts';
import type { WaitOptions } from './deadline.ts';
import type { Peers } from './peers.ts';
import { slotItems } from './reading.ts';
import { slotPages } from './stream.ts';

/** So many payloads of the largest size still fit one record, and so commit together. */
const lettersPerCall = 32;
const slotsAtOnce = 32;

const noLetter = (ids: readonly string[], more = ''): SlotmeshError =>
  new SlotmeshError('NOT_FOUND', `there is no dead letter ${ids.map((id) => JSON.stringify(id)).join(' or ')}${more}`);

export interface ListOptions extends LetterFilter, WaitOptions {
  /** With this, a slot that has no live owner is passed over and told of, instead of being waited for. */
  readonly onUnserved?: ((slot: number) => void) | undefined;
}

export function listLetters(peers: Peers, options: ListOptions = {}): AsyncIterableIterator<DeadLetter> {
  const choice = choiceOf(options);
  const isRead = (slot: number): boolean => {
    if (peers.addressBySlot[slot] || !options.onUnserved) return true;
    options.onUnserved(slot);
    return false;
  };
  return slotItems(slotsOf(peers, choice).filter(isRead), options, (slot, after, signal) =>
    peers.askOwner('letters', { slot, after, choice: inSlot(choice, slot) }, { ...options, signal }),
  );
}

export async function removeLetter(peers: Peers, id: string, retry?: LetterRetry, wait?: WaitOptions): Promise<void> {
  const slot = slotOfLetter(id);
  if (!(slot < peers.routes.owners.length)) throw noLetter([id]);
  const call = randomId(peers.world.random);
  return peers.askOwner('removeLetter', { slot, ids: [id], mustExist: true, retry, call }, wait);
}

/** All are found before any is removed: a retry that fails again makes a new letter, which must not be taken too. */
export async function removeLetters(
  peers: Peers,
  filter: LetterFilter,
  retry: LetterRetry | undefined,
  wait: WaitOptions | undefined,
): Promise<number> {
  const bySlot = await chosenIds(peers, strictChoiceOf(filter), wait);
  const remove = async (slot: number, start = 0): Promise<PageOf<string, number>> => {
    const [all, end] = [bySlot.get(slot)!, start + lettersPerCall];
    const [ids, call] = [all.slice(start, end), randomId(peers.world.random)];
    await peers.askOwner('removeLetter', { slot, ids, mustExist: false, retry, call }, wait);
    return { items: ids, next: end < all.length ? end : undefined };
  };
  let count = 0;
  try {
    for await (const [, { items }] of slotPages([...bySlot.keys()], slotsAtOnce, remove)) count += items.length;
  } catch (error) {
    throw error instanceof SlotmeshError && (count > 0 || bySlot.size > 1) ? errorFrom(error, 'unknown') : error;
  }
  return count;
}

/** By slot, in the order in which their events first failed. That is the order of each key's events in each unit. */
async function chosenIds(peers: Peers, choice: LetterChoice, wait?: WaitOptions): Promise<Map<number, string[]>> {
  const places: LetterPlace[] = [];
  const read = (slot: number, after: string | undefined, signal: AbortSignal) =>
    peers.askOwner('letterPlaces', { slot, after, choice: inSlot(choice, slot) }, { ...wait, signal });
  for await (const place of slotItems(slotsOf(peers, choice), wait, read)) places.push(place);
  const found = new Set(places.map(([id]) => id));
  const missing = choice.id?.filter((id) => !found.has(id)) ?? [];
  if (missing.length > 0) {
    const isNarrowed = Object.keys(choice).length > 1;
    throw noLetter(missing, `${isNarrowed ? ' that fits the filters' : ''}; nothing was changed`);
  }
  // Letters of format 1 have their time for a place, and one sender's ids rise with its events.
  const { compare } = new Intl.Collator('en', { numeric: true });
  const bySlot = new Map<number, string[]>();
  for (const [id] of places.sort((a, b) => a[1] - b[1] || compare(a[0], b[0]))) {
    const slot = slotOfLetter(id);
    if (!bySlot.has(slot)) bySlot.set(slot, []);
    bySlot.get(slot)!.push(id);
  }
  return bySlot;
}

/** A misspelt field would otherwise choose every letter. */
function strictChoiceOf(filter: LetterFilter): LetterChoice {
  const isObject = typeof filter === 'object' && filter !== null && !Array.isArray(filter);
  const stray = isObject ? Object.keys(filter).find((name) => !letterFields.some((it) => it === name)) : filter;
  if (isObject) refuseUndefined(filter, letterFields);
  if (isObject && stray === undefined) return choiceOf(filter);
  const wanted = `an object with some of ${letterFields.join(', ')}`;
  throw new SlotmeshError('BAD_INPUT', `a filter of dead letters is ${wanted}, found ${shown(stray)}`);
}

function choiceOf(filter: LetterFilter): LetterChoice {
  const textOf = (field: keyof LetterFilter, value: unknown): string => {
    if (field === 'key') return toKey(value);
    if (typeof value === 'string' && value !== '') return value;
    throw new SlotmeshError('BAD_INPUT', `a filter's ${field} must be a text that is not empty, found ${shown(value)}`);
  };
  const given = letterFields.filter((field) => filter[field] !== undefined);
  return Object.fromEntries(given.map((field) => [field, [filter[field]].flat().map((it) => textOf(field, it))]));
}

/** A letter is kept in its key's slot, so the others need not be asked, or even be served. */
function slotsOf(peers: Peers, { id, key }: LetterChoice): number[] {
  const { owners } = peers.routes;
  const named = id?.map(slotOfLetter) ?? key?.map((it) => slotOf(it, owners.length));
  return named ? [...new Set(named)].filter((slot) => slot < owners.length) : [...owners.keys()];
}

function inSlot(choice: LetterChoice, slot: number): LetterChoice {
  return { ...choice, id: choice.id?.filter((id) => slotOfLetter(id) === slot) };
}

/** NaN for a text that is no id. */
function slotOfLetter(id: string): number {
  return Number(/^(\d+)-/.exec(id)?.[1]);
}
