import type { Cancel } from '../../base/world.ts';
import type { Batch } from '../batch.ts';
import type { Outcomes } from '../execute/outcomes.ts';
import type { Routing } from '../execute/routing.ts';
import type { Task } from '../execute/task.ts';
import { unitOfTimer } from '../tables/timers.ts';
import type { Scope } from './scope.ts';

interface Fence {
  readonly key: string;
  readonly scope: Scope;
  onErased(): void;
}

/**
 * Keeps events from the keys that are being erased. Those that handlers have emitted may be older than the erasure and
 * would bring the key back, so they are erased too. Clients' events wait, and start the key anew.
 */
export class Fences {
  readonly #routing: Routing;
  readonly #outcomes: Outcomes;
  readonly #fences = new Set<Fence>();

  constructor(routing: Routing, outcomes: Outcomes) {
    this.#routing = routing;
    this.#outcomes = outcomes;
  }

  get isEmpty(): boolean {
    return this.#fences.size === 0;
  }

  raise(fence: Fence): Cancel {
    this.#fences.add(fence);
    return () => this.#fences.delete(fence);
  }

  holds({ key, event }: Task): boolean {
    return [...this.#fences].some((fence) => fence.key === key && fence.scope.fateOf(event) !== 'stays');
  }

  /** Returns whether it has ended the task. One that other units share goes on, for them alone. */
  erases(batch: Batch, task: Task): boolean {
    const { name, caller } = task.event;
    const owner = this.#routing.isAttempt(name) ? caller?.key : task.key;
    for (const { key, scope, onErased } of this.#fences) {
      if (key !== owner) continue;
      // A timer is its setter's, whoever takes its event.
      const fate = task.timer === undefined ? scope.fateOf(task.event) : scope.has(unitOfTimer(task.timer)) && 'goes';
      if (fate === 'goes') {
        this.#outcomes.erase(batch, task);
        onErased();
        return true;
      }
      if (typeof fate !== 'object') continue;
      task.event = { ...task.event, only: fate.only };
      this.#routing.place(task);
    }
    return false;
  }
}
