import { collection } from './collection.ts';
import { failover } from './failover.ts';
import { idle } from './idle.ts';
import { join } from './join.ts';
import { keys, manyKeys } from './keys.ts';
import { restart } from './restart.ts';
import { runFile } from './run-file.ts';
import { saturation } from './saturation.ts';
import type { Scenario } from './scenario.ts';

export const scenarios: readonly Scenario[] = [
  failover,
  join,
  restart,
  idle,
  runFile,
  collection,
  keys,
  manyKeys,
  saturation,
];
