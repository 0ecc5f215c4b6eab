import type { Contender } from '../harness/contender.ts';
import { floorContenders } from './floor.ts';
import { moleculerContender } from './moleculer.ts';
import { slotmeshContenders } from './slotmesh.ts';
import { valkeyContenders } from './valkey.ts';

export const contenders: readonly Contender[] = [
  ...slotmeshContenders,
  ...valkeyContenders,
  moleculerContender,
  ...floorContenders,
];
