import { CounterLoad } from '../../harness/load.ts';
import type { Case, Residue } from '../case.ts';
import { type Events, sending } from '../sending.ts';
import type { Stage } from '../stage.ts';

interface Writing {
  /** From the usual keys. */
  readonly load?: (keys: readonly string[]) => CounterLoad;
  readonly events?: (stage: Stage) => Events;
  readonly residue?: Residue;
}

/** A case that sends events as fast as they are taken, which every interface can do. */
export function writing(name: string, { load, events, residue }: Writing = {}): Case {
  return {
    name,
    residue,
    fits: () => true,
    async run(stage) {
      if (load) stage.load = load(stage.load.keys);
      return stage.measure(await sending(stage, events?.(stage)));
    },
  };
}

/** For keys that are so heavy that creating the usual number would take too long: one in this many is used. */
export const thinning = { heavy: 100, windowed: 10 };

export function oneKeyIn(usualKeys: number): (keys: readonly string[]) => CounterLoad {
  return (keys) => new CounterLoad(keys.slice(0, Math.ceil(keys.length / usualKeys)));
}
