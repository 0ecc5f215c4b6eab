import { copyValue } from '../../base/codec.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { AnyEvent, EventType } from '../event.ts';
import { checkName } from '../name.ts';
import { noteOptions } from '../options.ts';
import type { UnitDefinition } from '../unit.ts';
import { Pairs, type Side } from './pairs.ts';
import { type EventContext, eventContext } from './window-context.ts';
import {
  checkDurations,
  type Done,
  type EventTimeOptions,
  eventTimeOptions,
  inTurn,
  type Rules,
  Windowing,
} from './windowing.ts';

export interface JoinOptions<Left, Right> extends EventTimeOptions {
  readonly left: EventType<unknown, Left, unknown>;
  readonly right: EventType<unknown, Right, unknown>;
  /** The most that the times of a pair are apart, either way. */
  readonly withinMs: number;
}

/** `get` shows the events that a key still keeps. */
export interface Join<Left = unknown, Right = unknown> extends UnitDefinition<{ left: Left[]; right: Right[] }> {
  /** Runs once for each pair, when its second event comes. */
  match(handler: (left: Left, right: Right, ctx: EventContext) => void | Promise<void>): this;
  /** Runs for each event of that side which had no partner, once none can come. */
  unmatched<Payload extends Left | Right>(
    event: EventType<unknown, Payload, unknown>,
    handler: (payload: Payload, ctx: EventContext) => void | Promise<void>,
  ): this;
  /** Takes an event whose partners may be gone already, in place of a dead letter. */
  late<Payload extends Left | Right>(
    event: EventType<unknown, Payload, unknown>,
    handler: (payload: Payload, ctx: EventContext) => void | Promise<void>,
  ): this;
}

/**
 * Declares a unit that pairs two kinds of event which have the same key and are close in time.
 *
 * @example
 * const attribution = join('attribution', { left: Click, right: Purchase, withinMs: 1_800_000 })
 *   .match((click, purchase, ctx) => ctx.publish(Attributed, { click, purchase }))
 *   .unmatched(Click, (click, ctx) => ctx.publish(Bounced, click));
 */
export function join<Left, Right>(name: string, options: JoinOptions<Left, Right>): Join<Left, Right> {
  checkName("a join's name", name);
  const refuse = (cause: string): SlotmeshError => new SlotmeshError('BAD_APP', `join "${name}": ${cause}`);
  const { left, right, withinMs = null, lateness, futureMs } = options ?? {};
  if (typeof left?.name !== 'string' || typeof right?.name !== 'string' || left.name === right.name) {
    throw refuse('left and right must be two different events');
  }
  checkDurations({ withinMs, lateness, futureMs }, 0, refuse);

  const sides: readonly AnyEvent[] = [left, right];
  const layout = new Pairs(withinMs!);
  const onUnmatched: (((payload: never, ctx: EventContext) => Done) | undefined)[] = [];
  let onMatch: ((left: never, right: never, ctx: EventContext) => Done) | undefined;
  const rules: Rules = {
    layout,
    emitsKept: true,
    add(ledger, { type, time, payload }, missed, ctx) {
      if (missed.length > 0) return undefined;
      const side = sides.indexOf(type) as Side;
      const partners = layout.add(ledger, { side, time, payload });
      return () =>
        inTurn(partners, (partner, index) => {
          // Copies, since both are kept for further partners.
          const pair = copyValue(side === 0 ? [payload, partner.payload] : [partner.payload, payload]);
          return onMatch?.(pair[0] as never, pair[1] as never, eventContext(ctx, Math.max(time, partner.time), index));
        });
    },
    close(ledger, span, ctx) {
      const unmatched = layout.remove(ledger, span);
      return () =>
        inTurn(unmatched, ({ side, time, payload }, index) =>
          onUnmatched[side]?.(payload as never, eventContext(ctx, time, index)),
        );
    },
  };
  const windowing = new Windowing(name, rules, options);
  for (const type of sides) windowing.take(type);

  const methods: Pick<Join<Left, Right>, 'match' | 'unmatched' | 'late'> = {
    match(handler) {
      if (typeof handler !== 'function' || onMatch) throw refuse('.match takes one function, once');
      onMatch = handler;
      return made;
    },
    unmatched(event, handler) {
      const side = sides.indexOf(event);
      if (side < 0 || typeof handler !== 'function' || onUnmatched[side]) {
        throw refuse('.unmatched takes the left or the right event and a function, once for each');
      }
      onUnmatched[side] = handler;
      return made;
    },
    late(event, handler) {
      windowing.takeLate(event, handler);
      return made;
    },
  };
  const made = Object.assign(windowing.definition, methods) as Join<Left, Right>;
  return noteOptions(made, `join "${name}"`, options, { ...eventTimeOptions, left: true, right: true, withinMs: true });
}
