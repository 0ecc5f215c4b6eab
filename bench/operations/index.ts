import { balance } from './balance.ts';
import { collection } from './collection.ts';
import { failover } from './failover.ts';
import { fairness } from './fairness.ts';
import { heavyRestarts } from './heavy-restart.ts';
import { http } from './http.ts';
import { idle } from './idle.ts';
import { indexCost, select } from './indexes.ts';
import { join } from './join.ts';
import { keys, manyKeys } from './keys.ts';
import { largeChanges, largeIdle } from './large.ts';
import { nodes, nodesPaced } from './nodes.ts';
import { restart } from './restart.ts';
import { runFile } from './run-file.ts';
import { saturation } from './saturation.ts';
import type { Scenario } from './scenario.ts';
import { timers } from './timers.ts';

export const scenarios: readonly Scenario[] = [
  http,
  balance,
  failover,
  join,
  restart,
  ...heavyRestarts,
  idle,
  runFile,
  collection,
  keys,
  manyKeys,
  saturation,
  timers,
  indexCost,
  select,
  nodes,
  nodesPaced,
  largeIdle,
  largeChanges,
  ...fairness,
];
