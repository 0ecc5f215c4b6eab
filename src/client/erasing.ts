// Erasing keys: first from what the slots hold, and then from the nodes' files. Every step may be made again, and none
// leaves a record of a key.
import { type Key, toKey } from '../app/event.ts';
import { refuseUndefined } from '../app/options.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { SlotmeshError } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import { sleep } from '../base/world.ts';
import { purgeEpochOf } from '../topology/purges.ts';
import { isAlive, type Member } from '../topology/topology.ts';
import { type ErasedCounts, type ErasedUnits, keyTagOf, noneErased, type PurgeDelay } from '../wire/erasure.ts';
import type { Operator } from './agreed-values.ts';
import type { WaitOptions } from './deadline.ts';
import { isPassing, type Peers } from './peers.ts';
import { type Named, nameOf } from './reading.ts';
import { slotPages } from './stream.ts';

export interface EraseOptions extends WaitOptions {
  /** Leaves what other units have under the same key. By default all units are erased, also those no longer deployed. */
  readonly units?: readonly Named<UnitDefinition>[] | undefined;
}

/** What `admin.erase` resolves with. After a move or a crash of the key's owner, the counts may miss what an earlier try removed. */
export interface Erased extends Readonly<ErasedCounts> {
  /** The members that are down. Each erases when it returns, before it serves. */
  readonly away: readonly string[];
}

const keysAtOnce = 16;
const slotsAtOnce = 32;
/** Keys that share one pass over the slots and topics. All of them go into each of its calls. */
const keysPerPass = 1000;
const pollFirstMs = 10;
const pollMaxMs = 250;
/** A node that does not answer may have been declared down meanwhile. */
const answerMs = 1000;

export async function erase(
  peers: Peers,
  operator: Operator,
  given: Key | readonly Key[],
  options: EraseOptions = {},
): Promise<Erased> {
  refuseUndefined(options, ['units']);
  const { units: named, ...wait } = options;
  const keys = [...new Set([given].flat().map((key) => toKey(key)))];
  // Keyless events publish under it.
  if (keys.includes('')) throw new SlotmeshError('BAD_INPUT', 'the key to erase is empty');
  if (named !== undefined && !(Array.isArray(named) && named.length > 0)) {
    throw new SlotmeshError('BAD_INPUT', '"units" must list at least one unit; leave it out to erase all');
  }
  // A misspelt `units` would erase them all.
  const stray = Object.keys(wait).find((name) => name !== 'timeoutMs' && name !== 'signal');
  if (stray)
    throw new SlotmeshError('BAD_INPUT', `erase has no option "${stray}"; it takes units, timeoutMs and signal`);
  const units = named?.map((unit) => nameOf(unit));
  const counts = noneErased();
  try {
    for (let start = 0; start < keys.length; start += keysPerPass) {
      await eraseFromSlots(peers, keys.slice(start, start + keysPerPass), units, counts, wait);
    }
    return { ...counts, away: await purge(peers, operator, wait) };
  } catch (error) {
    if (!(error instanceof SlotmeshError) || ['UNKNOWN_UNIT', 'FORBIDDEN'].includes(error.code)) throw error;
    throw new SlotmeshError(error.code, `${error.message}; the erasure is not finished, so run it again`, 'unknown');
  }
}

async function eraseFromSlots(
  peers: Peers,
  keys: readonly string[],
  units: ErasedUnits,
  counts: ErasedCounts,
  wait: WaitOptions,
): Promise<void> {
  const slots = [...peers.routes.owners.keys()];
  const byName = new Map<string, { slot: number; name: string; ends: Map<string, number> }>();
  await forEach(keys, keysAtOnce, async (key) => {
    const erased = await peers.askOwner('eraseKey', { slot: slotOf(key, slots.length), key, units }, wait);
    for (const kind of Object.keys(counts) as (keyof ErasedCounts)[]) counts[kind] += erased.counts[kind];
    for (const { slot, name, end } of erased.partitions) {
      if (!byName.has(name)) byName.set(name, { slot, name, ends: new Map() });
      byName.get(name)!.ends.set(key, end);
    }
  });
  await forEach([...byName.values()], slotsAtOnce, async (partition) => {
    for (let after: number | undefined = 0; after !== undefined; ) {
      const args = { ...partition, units, after };
      const page: { count: number; next: number | undefined } = await peers.askOwner('erasePublications', args, wait);
      counts.publications += page.count;
      after = page.next;
    }
  });
  await forEach(slots, slotsAtOnce, async (slot) => {
    const count = await peers.askOwner('eraseTraces', { slot, keys, units }, wait);
    counts.replies += count;
  });
  // Last, since until now a repeated call could have had a kept reply played to it.
  await peers.askOwner('eraseNotes', { slot: 0, tags: keys.map(keyTagOf) }, wait);
}

/** Resolves, with the members that are down, once all the others have purged. */
async function purge(peers: Peers, operator: Operator, wait: WaitOptions): Promise<string[]> {
  const { clock } = peers.world;
  let topology = await operator.topology(wait);
  if (topology.settings.durability === 'memory') return [];
  const epoch = await peers.askAny('purge', null, wait);
  const delayOf = ({ id, address }: Member): Promise<PurgeDelay | undefined> =>
    peers
      .within({ timeoutMs: answerMs }, (deadline) => deadline.race(peers.to(address).call('purgeDelay', { epoch })))
      .catch((error: SlotmeshError) => {
        if (!isPassing(error, ['TIMEOUT'])) throw error;
        return { cause: `does not answer (${error.message})`, isAtWork: false };
      })
      .then((delay) => delay && { ...delay, cause: `node ${id} ${delay.cause}` });
  return peers.within(wait, async (deadline) => {
    for (let pauseMs = pollFirstMs; ; pauseMs = Math.min(1.3 * pauseMs, pollMaxMs)) {
      await deadline.race(sleep(clock, pauseMs));
      topology = await deadline.race(operator.topology(wait));
      if (purgeEpochOf(topology) < epoch) continue;
      const answers = await deadline.race(Promise.all(topology.members.filter(isAlive).map(delayOf)));
      const delays = answers.filter((delay) => delay !== undefined);
      if (delays.length === 0) return topology.members.filter((member) => !isAlive(member)).map(({ id }) => id);
      deadline.trouble = delays.map(({ cause }) => cause).join('; ');
      if (delays.some(({ isAtWork }) => isAtWork)) deadline.renew();
    }
  });
}

async function forEach<Item>(
  items: readonly Item[],
  atOnce: number,
  act: (item: Item) => Promise<void>,
): Promise<void> {
  const read = (index: number) => act(items[index]!).then(() => ({ next: undefined }));
  for await (const _ of slotPages([...items.keys()], atOnce, read));
}
