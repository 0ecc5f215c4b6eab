// What a repair does when its turn comes.
import { type App, type Route, unknownName } from '../../app/app.ts';
import { Collection, inside } from '../../app/collection.ts';
import { event } from '../../app/event.ts';
import { shown } from '../../app/name.ts';
import { defaultPolicy } from '../../app/policy.ts';
import { shownName } from '../../app/renames.ts';
import { type UnitDefinition, unit } from '../../app/unit.ts';
import type { StoredRun } from '../../app/workflows/stored-run.ts';
import { Bug, failureOf, SlotmeshError } from '../../base/errors.ts';
import { hasFields } from '../../base/plain.ts';
import { expectedJsonOf, type Repair, type Repaired, type RepairReply, unitOfRepair } from '../../wire/repair.ts';
import { HandlerContext } from '../execute/context.ts';
import { KeyedState } from '../execute/keyed-state.ts';
import { entryCount, fetched } from '../execute/stored-collections.ts';
import type { Turn } from '../execute/turn.ts';
import { Table } from '../tables/rows.ts';
import { timerName } from '../tables/timers.ts';
import { uploadedEntries } from '../tables/uploads.ts';
import { withCollections } from './collections-from.ts';
import { fromJson } from './from-json.ts';

const type = event<Repair>('repair', { key: 'key' });
/** Takes the unit's place in the mailbox. The unit's own attempts and limits are for its handlers. */
const standIn = unit('repair');

export function repairRoute(name: string): Route {
  return {
    event: { ...type, name },
    isQuery: false,
    steps: [{ unit: { ...standIn, name: unitOfRepair(name) }, handler, policy: defaultPolicy }],
    isLimited: false,
  };
}

/** A repair that cannot be made is refused in its reply. As a dead letter, it could be retried long after it was meant. */
function handler(repair: Repair, ctx: HandlerContext): void {
  const turn = HandlerContext.turnOf(ctx);
  let reply: RepairReply;
  try {
    reply = stage(turn, repair);
  } catch (thrown) {
    if (thrown instanceof Bug) throw thrown;
    turn.staging.clear();
    reply = { refusal: failureOf(thrown, 'HANDLER_FAILED') };
  }
  ctx.reply(reply);
}

function stage(turn: Turn, repair: Repair): Repaired {
  const { parts, task, staging } = turn;
  const target = repairedUnit(parts.routing.app, unitOfRepair(task.event.name), repair.kind);
  const keyed = new KeyedState(target, task.event.slot, task.key!, parts);
  const before = keyed.readToReplace();
  const [existed, inline] = [keyed.exists(), keyed.inlineTimer];
  const notes: string[] = [];
  if (target.isWorkflow) requireAtRest(before as StoredRun | undefined);
  if (repair.kind === 'delete') keyed.clear();
  else if (repair.kind === 'restore') keyed.state = savedState(turn, target, repair);
  else keyed.state = givenState(target, repair, before, notes);
  keyed.stage(staging);
  // As after `ctx.clear()`, timers stay. One that was put off within the state's row needs its own brought up to date.
  if (repair.kind === 'delete' && inline?.isAhead) {
    staging.writer.raw(inline.source, inline.start, inline.end);
    turn.add('timer', timerName(keyed.name, inline.name), inline.firesMs, inline.end - inline.start);
  }
  return { existed, notes };
}

/** Throws unless the unit's states can be changed in this way. */
export function repairedUnit({ units }: App, name: string, kind: Repair['kind']): UnitDefinition {
  const found = units.get(name);
  if (!found) throw unknownName('unit', name, units.keys());
  if (!found.state) throw new SlotmeshError('BAD_INPUT', `unit "${shownName(found)}" keeps no state`);
  const refusal = (cause: string): SlotmeshError =>
    new SlotmeshError('BAD_INPUT', `unit "${shownName(found)}" ${cause}; send it events instead`);
  if (kind === 'set' && (found.windows || found.view))
    throw refusal('shows only a view of its states, so they cannot be set');
  if (kind === 'restore' && (found.windows || found.isWorkflow))
    throw refusal('has states that mean nothing without their timers');
  return found;
}

/** Without its record a run's undos would never be sent, nor its callers answered. */
function requireAtRest(run: StoredRun | undefined): void {
  if (run?.status !== 'running') return;
  throw new SlotmeshError('BAD_INPUT', 'the run is under way; cancel it first, so that its undos are sent');
}

function givenState(
  target: UnitDefinition,
  repair: Repair & { kind: 'set' },
  before: unknown,
  notes: string[],
): unknown {
  if (repair.expectedJson !== undefined && expectedJsonOf(fetched(before)) !== repair.expectedJson) {
    throw new SlotmeshError('STATE_CHANGED', 'the state has changed since it was read; read it again');
  }
  const defaults = target.defaults!;
  const examples = [before, defaults.make()].filter((it) => it !== undefined);
  const given = repair.isJson ? fromJson(repair.state, examples, notes) : repair.state;
  requireLikeness(target, given, examples);
  // A field that is left out would be stored as deleted, and its next `+=` would give NaN.
  const lacked = defaults.lackedBy(given, undefined);
  if (lacked) notes.push(`the fields that were left out have their defaults: ${lacked.join(', ')}`);
  const known = examples.filter(hasFields).flatMap(Object.keys);
  const added = lacked ? Object.keys(given as object).filter((field) => !known.includes(field)) : [];
  if (added.length > 0) notes.push(`these fields are new, and may be misspelt: ${added.slice(0, 10).join(', ')}`);
  return defaults.fill(withCollections(given, examples), undefined);
}

/** Takes the uploads that the state keeps out of the trash. Its `migrate` may have dropped some. */
function savedState(
  { parts, task, staging }: Turn,
  target: UnitDefinition,
  { row, ids }: Repair & { kind: 'restore' },
): unknown {
  const { slot } = task.event;
  const saved = (): KeyedState => new KeyedState(target, slot, task.key!, parts);
  for (const [at, outline] of saved().savedHead(row).outlines?.entries() ?? []) {
    const uploaded = uploadedEntries(parts.rows.get(slot, Table.trash, ids[at]!), parts.clock.wall()) ?? 0;
    if (uploaded !== entryCount(outline)) throw new SlotmeshError('NOT_FOUND', 'its upload is gone; restore it again');
  }
  const state = saved().savedState(row, ids);
  for (const field of hasFields(state) ? Object.values(state) : []) {
    const source = field instanceof Collection ? field[inside].source : undefined;
    if (source) staging.delete(Table.trash, source.id);
  }
  return state;
}

/** Catches a state that was quoted twice, or a field's value given in its place. Every handler would fail on that. */
function requireLikeness(target: UnitDefinition, state: unknown, examples: readonly unknown[]): void {
  if (state === undefined) throw new SlotmeshError('INVALID_VALUE', 'the state is undefined; use delete to remove one');
  if (hasFields(state) || examples.length === 0 || !examples.every(hasFields)) return;
  throw new SlotmeshError(
    'INVALID_VALUE',
    `a state of unit "${shownName(target)}" is an object, found ${shown(state)}`,
  );
}
