// What a repair does when its turn comes.
import { type Route, unknownName } from '../../app/app.ts';
import { event } from '../../app/event.ts';
import { shown } from '../../app/name.ts';
import { type UnitDefinition, unit } from '../../app/unit.ts';
import { Bug, failureOf, SlotmeshError } from '../../base/errors.ts';
import { toJson } from '../../base/json.ts';
import { hasFields } from '../../base/plain.ts';
import { type Repair, type Repaired, type RepairReply, unitOfRepair } from '../../wire/repair.ts';
import { HandlerContext } from '../execute/context.ts';
import { KeyedState } from '../execute/keyed-state.ts';
import { fetched } from '../execute/stored-collections.ts';
import type { Turn } from '../execute/turn.ts';
import { timerName } from '../tables/timers.ts';
import { withCollections } from './collections-from.ts';
import { fromJson } from './from-json.ts';

const type = event<Repair>('repair', { key: 'key' });
/** Takes the unit's place in the mailbox. The unit's own attempts and limits are for its handlers. */
const standIn = unit('repair');

export function repairRoute(name: string): Route {
  return {
    event: { ...type, name },
    isQuery: false,
    steps: [{ unit: { ...standIn, name: unitOfRepair(name) }, handler }],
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
  const { units } = parts.routing.app;
  const name = unitOfRepair(task.event.name);
  const target = units.get(name);
  if (!target) throw unknownName('unit', name, units.keys());
  if (!target.state) throw new SlotmeshError('BAD_INPUT', `unit "${name}" keeps no state`);
  const keyed = new KeyedState(target, task.event.slot, task.key!, parts);
  const before = keyed.readToReplace();
  const [existed, inline] = [keyed.exists(), keyed.inlineTimer];
  const notes: string[] = [];
  if (repair.kind === 'delete') keyed.clear();
  else {
    requireShownAsStored(target);
    if (
      repair.expectedJson !== undefined &&
      (before === undefined || toJson(fetched(before)) !== repair.expectedJson)
    ) {
      throw new SlotmeshError('STATE_CHANGED', 'the state has changed since it was read; read it again');
    }
    const examples = [before, target.state()].filter((it) => it !== undefined);
    const state = repair.isJson ? fromJson(repair.state, examples, notes) : repair.state;
    requireLikeness(target, state, examples);
    keyed.state = withCollections(state, examples);
  }
  keyed.stage(staging);
  // As after `ctx.clear()`, timers stay. One that was put off within the state's row needs its own brought up to date.
  if (repair.kind === 'delete' && inline?.isAhead) {
    staging.writer.raw(inline.source, inline.start, inline.end);
    turn.add('timer', timerName(keyed.name, inline.name), inline.firesMs, inline.end - inline.start);
  }
  return { existed, notes };
}

export function requireShownAsStored({ name, windows }: UnitDefinition): void {
  if (!windows) return;
  throw new SlotmeshError(
    'BAD_INPUT',
    `unit "${name}" shows only a view of what it stores, so its states cannot be replaced; send it events instead`,
  );
}

/** Catches a state that was quoted twice, or a field's value given in its place. Every handler would fail on that. */
function requireLikeness({ name }: UnitDefinition, state: unknown, examples: readonly unknown[]): void {
  if (state === undefined) throw new SlotmeshError('INVALID_VALUE', 'the state is undefined; use delete to remove one');
  if (hasFields(state) || examples.length === 0 || !examples.every(hasFields)) return;
  throw new SlotmeshError('INVALID_VALUE', `a state of unit "${name}" is an object, found ${shown(state)}`);
}
