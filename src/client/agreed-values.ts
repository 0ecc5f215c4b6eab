import { isDeepStrictEqual } from 'node:util';
import { SlotmeshError } from '../base/errors.ts';
import { sleep, type World } from '../base/world.ts';
import type { Command } from '../topology/change.ts';
import type { Topology } from '../topology/topology.ts';
import type { WaitOptions } from './deadline.ts';

/** A change fails only if another came between, so this many operators can work at once. */
const attemptsMax = 50;
const backOffMaxMs = 100;

export interface Operator {
  topology(options?: WaitOptions): Promise<Topology>;
  command(command: Command, options?: WaitOptions): Promise<void>;
}

/** Changes the small values that the topology holds, by compare and set. */
export class AgreedValues {
  readonly #operator: Operator;
  readonly #world: Pick<World, 'clock' | 'random'>;
  readonly #wait: WaitOptions;

  constructor(operator: Operator, world: Pick<World, 'clock' | 'random'>, wait: WaitOptions) {
    this.#operator = operator;
    this.#world = world;
    this.#wait = wait;
  }

  /** Resolves with a topology that shows the change. `next` must leave a value that it has made as it is. */
  async change<Value>(key: string, next: (value: Value | undefined) => Value): Promise<Topology> {
    for (let attempt = 1; ; attempt++) {
      const topology = await this.#operator.topology(this.#wait);
      const expected = topology.values.get(key) as Value | undefined;
      const value = next(expected);
      if (isDeepStrictEqual(value, expected)) return topology;
      try {
        await this.#operator.command({ kind: 'set', key, expected, value }, this.#wait);
      } catch (error) {
        if (!(error instanceof SlotmeshError && error.code === 'REFUSED') || attempt >= attemptsMax) throw error;
        await sleep(this.#world.clock, this.#world.random() * backOffMaxMs);
      }
    }
  }
}
