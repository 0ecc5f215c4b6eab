import { type App, type Route, unknownEvent } from '../../app/app.ts';
import { type AnyEvent, keyOf, timeOf } from '../../app/event.ts';
import { decode } from '../../base/codec.ts';
import { failureOf, SlotmeshError } from '../../base/errors.ts';
import { slotOf } from '../../base/hash.ts';
import { limits } from '../../base/limits.ts';
import { isOwnEvent } from '../../wire/entry.ts';
import { isRepair } from '../../wire/repair.ts';
import { repairRoute } from '../admin/state-repair.ts';
import type { Code } from '../code.ts';
import { separator } from '../tables/rows.ts';
import { unitOfTimer } from '../tables/timers.ts';
import type { Task } from './task.ts';

/** Finds the units and the slot for an event. */
export class Routing {
  readonly slotCount: number;
  readonly #code: Code;
  /** Those of the units that every node has, whatever its app. */
  readonly own: ReadonlyMap<string, Route>;
  #lastKeyless = 0;

  constructor(code: Code, slotCount: number, own: readonly Route[]) {
    this.#code = code;
    this.slotCount = slotCount;
    this.own = new Map(own.map((route) => [route.event.name, route]));
  }

  get app(): App {
    return this.#code.app;
  }

  routeOf(name: string): Route | undefined {
    const route = this.#code.routeOf(name) ?? this.own.get(name);
    return route ?? (isRepair(name) ? repairRoute(name) : undefined);
  }

  /** Whether the event is an attempt at a workflow's step. It has no key, so that it runs beside its run's events. */
  isAttempt(name: string): boolean {
    const route = this.routeOf(name);
    return route?.event.isPrivate === true && route.event.key === undefined && !!route.steps[0]!.unit.isWorkflow;
  }

  /** The slot for an event that a handler sends. Throws if the app could not take it. */
  target(event: AnyEvent, payload: unknown): number {
    const known = (this.app.routes.get(event?.name) ?? this.own.get(event?.name))?.event;
    if (!known) throw unknownEvent(this.app, event?.name);
    timeOf(known, payload);
    return this.#slotFor(keyOf(known, payload));
  }

  /** Sets a task's route and key, or its failure. The key comes from the payload: a sender may not know it. */
  place(task: Task): void {
    if (task.failure || isOwnEvent(task.event.name)) return;
    const { name, slot, depth, origin, only, source, start, end } = task.event;
    try {
      task.route = this.routeOf(name);
      if (!task.route) throw unknownEvent(this.app, name);
      if (only !== undefined) task.route = narrowed(task.route, only);
      task.payload = decode(source, start, end);
      const key = keyOf(task.route.event, task.payload);
      timeOf(task.route.event, task.payload);
      if (task.route.steps[0]!.refine) refine(task, task.route);
      // A timer takes its turn behind the key that set it, and mail behind the key that it had before a deploy.
      if (task.timer !== undefined || task.queue) {
        // One for other units goes on as an event of its own, so that they and the unit that set it do not wait for each other.
        const setter = task.timer && unitOfTimer(task.timer);
        const isForOthers = setter && !task.route.steps.some(({ unit }) => unit.name === setter);
        if (key !== task.key || isForOthers) {
          // A schedule's keyless ticks stay in its slot, where each waits for the last.
          task.onward = key === undefined && task.event.tick ? slot : this.#slotFor(key);
        }
      } else if (key !== undefined) {
        const keySlot = slotOf(key, this.slotCount);
        if (keySlot === slot) task.key = key;
        else task.onward = keySlot;
      }
    } catch (error) {
      task.failure = { ...failureOf(error, 'INVALID_EVENT'), unit: undefined, attempts: 1 };
    }
    // A timer's event starts its flow at depth 1.
    if (depth >= limits.hops + (origin === '' ? 1 : 0)) {
      const message = `event "${name}" is past the limit of ${limits.hops} hops in a flow; does it emit in a circle?`;
      task.failure = { code: 'HOP_LIMIT', message, unit: undefined, attempts: 1 };
    }
  }

  /** Keyless events take the slots in turn, which spreads them by capacity. */
  #slotFor(key: string | undefined): number {
    if (key !== undefined) return slotOf(key, this.slotCount);
    this.#lastKeyless = (this.#lastKeyless + 1) % this.slotCount;
    return this.#lastKeyless;
  }
}

function refine(task: Task, route: Route): void {
  const step = route.steps[0]!;
  const { policy, parent } = step.refine!(task.payload as never);
  if (policy) task.route = { ...route, steps: [{ ...step, policy }], isLimited: policy.limit !== undefined };
  if (parent) task.event = { ...task.event, parent };
}

function narrowed(route: Route, only: string): Route {
  const units = only.split(separator);
  const steps = route.steps.filter(({ unit }) => units.includes(unit.name));
  if (steps.length > 0) return { ...route, steps };
  throw new SlotmeshError(
    'UNKNOWN_UNIT',
    `the event is for unit "${units.join('" and "')}" alone, which no longer takes it`,
  );
}
