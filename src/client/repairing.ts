import { type AnyEvent, event, type Key, toKey } from '../app/event.ts';
import { checkName } from '../app/name.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { errorFrom } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { checkPlain } from '../base/plain.ts';
import { Tracking } from '../wire/entry.ts';
import { type Change, type Repair, type Repaired, type RepairReply, repairEvent } from '../wire/repair.ts';
import type { CallOptions, Posting } from './posting.ts';
import { type Named, nameOf } from './reading.ts';

export interface SetOptions extends CallOptions {
  /**
   * The state has been through JSON, as `slotmesh get` prints it. Its Dates, BigInts, Maps, Sets and bytes are found
   * again from the key's present state and the unit's `state()`.
   */
  readonly json?: boolean | undefined;
  /** The state as it was read. If the key's no longer gives the same JSON at its turn, this fails with `STATE_CHANGED`. */
  readonly expected?: unknown;
}

const keyed: AnyEvent = event<Repair>('repair', { key: 'key' });

/** Resolves once the change is committed. It is posted before this returns, and so keeps its place among other calls. */
export async function repair(
  posting: Posting,
  unit: Named<UnitDefinition>,
  key: Key,
  change: Change,
  options: CallOptions | undefined,
): Promise<Repaired> {
  const name = nameOf(unit);
  checkName("a unit's name", name, 'UNKNOWN_UNIT');
  // Before the payload is, so that a refusal names a place in the state.
  if (change.kind === 'set') checkPlain(change.state, 'state', limits.repairBytes);
  const type = { ...keyed, name: repairEvent(name) };
  const reply = await posting.call<RepairReply>(Tracking.first, type, { ...change, key: toKey(key) }, options);
  if ('refusal' in reply) throw errorFrom(reply.refusal, 'not-applied');
  return reply;
}
