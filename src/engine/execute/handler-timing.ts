import type { AnyEvent } from '../../app/event.ts';
import { storedName } from '../../app/renames.ts';
import type { Alarm, Arrival, Timing, UnitClock } from '../../app/windows/event-time.ts';
import { isBacklog } from '../../wire/entry.ts';
import { writeFiring } from '../tables/timer-row.ts';
import { timerName } from '../tables/timers.ts';
import type { KeyedState } from './keyed-state.ts';
import type { Task } from './task.ts';
import type { Turn } from './turn.ts';

/** What a window or a join is told of event time in one turn. They use it before any code of the app's runs. */
export class HandlerTiming implements Timing {
  readonly vouchedMs: number;
  readonly #turn: Turn;
  readonly #task: Task;
  readonly #keyed: KeyedState;

  constructor(turn: Turn, task: Task, keyed: KeyedState, nowMs: number) {
    this.#turn = turn;
    this.#task = task;
    this.#keyed = keyed;
    this.vouchedMs = turn.parts.localTime.vouchedMs(nowMs);
  }

  get clock(): UnitClock {
    return this.#turn.parts.localTime.clockOf(this.#keyed.unit.name);
  }

  get arrival(): Arrival {
    const { feed } = this.#task.event;
    return !feed ? 'call' : isBacklog(feed) ? 'backlog' : 'feed';
  }

  get isAlone(): boolean {
    return this.#task.route!.steps.length === 1;
  }

  sawTime(time: number, latenessMs: number): void {
    this.#turn.parts.localTime.sawTime(this.#task.event, time, latenessMs);
  }

  setAlarm(name: string, alarm: Alarm, event: AnyEvent, payload: unknown): void {
    const { staging, parts } = this.#turn;
    const row = timerName(this.#keyed.name, name);
    parts.timers.requireRoom(row);
    const start = staging.writer.length;
    writeFiring(staging.writer, this.storedName(event.name), payload);
    this.#turn.add('timer', row, alarm, staging.writer.length - start);
    if (this.#keyed.inlineTimer?.name === name) this.#keyed.inlineTimer = undefined;
  }

  storedName(event: string): string {
    return storedName(this.#turn.parts.routing.app.routes, event);
  }

  sendAlone(): void {
    this.#turn.add('alone', this.#keyed.unit.name, 0, 0);
  }
}
