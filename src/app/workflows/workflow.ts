import { SlotmeshError } from '../../base/errors.ts';
import type { Frozen } from '../context.ts';
import type { AnyEvent, EventType } from '../event.ts';
import { checkName } from '../name.ts';
import { noteOptions } from '../options.ts';
import { type Binding, type UnitDefinition, type UnitOptions, unit } from '../unit.ts';
import { checkDurations } from '../windows/windowing.ts';
import { attemptBinding } from './attempts.ts';
import { Definition, type Wake } from './definition.ts';
import { handlersOf, type Late, type LateContext } from './handlers.ts';
import { type Run, type RunStatus, viewOf } from './record.ts';
import { runCodec } from './run-codec.ts';
import { recordOf, type StoredRun } from './stored-run.ts';
import type { Work } from './work.ts';

export interface WorkflowOptions extends Pick<UnitOptions<unknown>, 'emits' | 'formerly'> {
  /** The events that `work.wait` takes. Each goes to the run that its key names. */
  readonly waitsFor?: readonly AnyEvent[];
  /** Fails a run that has not ended this long after its start. Never by default. */
  readonly timeoutMs?: number;
  /** How long an ended run is kept, and so answers another start. 24 h by default. */
  readonly retainMs?: number;
  /** What `work.version` gives in the runs that begin under this code. 1 by default. */
  readonly version?: number;
}

export interface Workflow<Result = unknown>
  extends UnitDefinition<Run<Result>, { readonly status: (run: never) => RunStatus }> {
  /**
   * Takes an event of `waitsFor` whose key has no run under way, in place of a dead letter.
   *
   * @example
   * checkout.late(Paid, (payment, ctx) => ctx.emit(Refund, payment));
   */
  late<Payload>(
    event: EventType<unknown, Payload, unknown>,
    handler: (payload: Payload, ctx: LateContext) => void,
  ): this;
}

const dayMs = 86_400_000;

/**
 * Declares a unit whose function outlives crashes, moves and deploys. The event's key names the run, and `request` gets
 * the function's value. The function is replayed, so all that is not deterministic goes through `work`.
 *
 * @example
 * const checkout = workflow('checkout', Place, async (order, work) => {
 *   await work.call(Reserve, order);
 *   work.undo(Release, order);
 *   return work.step('charge', ({ id }) => pay(order, id), { attempts: 12 });
 * });
 */
export function workflow<Payload, Reply, Result extends [Reply] extends [never] ? unknown : Reply | Frozen<Reply>>(
  name: string,
  start: EventType<unknown, Payload, Reply>,
  fn: (payload: Payload, work: Work) => Result | Promise<Result>,
  options: WorkflowOptions = {},
): Workflow<[Reply] extends [never] ? Result : Reply> {
  checkName("a workflow's name", name);
  const refuse = (cause: string): SlotmeshError => new SlotmeshError('BAD_APP', `workflow "${name}": ${cause}`);
  const { waitsFor = [], timeoutMs, retainMs = dayMs, version = 1, emits, formerly } = options;
  if (typeof start?.name !== 'string' || typeof fn !== 'function')
    throw refuse('it takes a name, an event and a function');
  if (!Array.isArray(waitsFor) || waitsFor.some((it) => typeof it?.name !== 'string' || it.name === start.name)) {
    throw refuse('waitsFor must be a list of events, without the one that starts it');
  }
  if (!Number.isSafeInteger(version) || version < 1) throw refuse('version must be a whole number, 1 or more');
  checkDurations({ timeoutMs }, 1, refuse);
  checkDurations({ retainMs }, 0, refuse);
  // Its flow has a reply now, whatever its type says.
  start.returns();

  const definition = new Definition(name, start, fn, { version, timeoutMs, waitsFor });
  const lateHandlers = new Map<string, Late>();
  const runs = unit<StoredRun | null>(name, {
    state: () => null,
    indexes: { status: (run) => run?.status },
    idleMs: Math.max(1, retainMs),
    emits,
    formerly,
  });
  for (const [event, handle] of handlersOf(definition, lateHandlers)) runs.on(event, handle as never);
  const bindings = runs.bindings.map((binding): Binding => {
    // A timer starts a new flow, but a run has one trace.
    const refine = binding.event === definition.wake ? ({ parent }: Wake) => ({ parent }) : undefined;
    return { ...binding, isBrief: true, refine };
  });
  const { on: _on, query: _query, failed: _failed, ...rest } = runs;
  const made = {
    ...rest,
    isWorkflow: true,
    codec: runCodec,
    bindings: [...bindings, attemptBinding(definition)],
    idleSince: (run: StoredRun) => run.idleSinceMs,
    isSteady: (run: StoredRun | null) => run?.status === 'running',
    view: (run: StoredRun) => viewOf(recordOf(run)),
    late(event: AnyEvent, handler: Late) {
      if (!waitsFor.includes(event) || typeof handler !== 'function' || lateHandlers.has(event.name)) {
        throw refuse('.late takes an event of waitsFor, and a function, once for each event');
      }
      lateHandlers.set(event.name, handler);
      return made;
    },
  };
  const known = {
    waitsFor: true,
    timeoutMs: true,
    retainMs: true,
    version: true,
    emits: true,
    formerly: true,
  } as const;
  return noteOptions(made, `workflow "${name}"`, options, known) as never;
}
