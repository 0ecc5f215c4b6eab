// The flags and arguments that several commands have.

import { Argument, Option } from 'commander';
import { dateOrders } from '../connectors/files/dates.ts';
import { list, OptionWithoutVariable } from './flags.ts';

export function appArgument(name: '<app>' | '[app]' = '<app>'): Argument {
  return new Argument(name, 'a .ts, .js or .mjs file whose default export is an app');
}

export function httpOriginFlag(): Option {
  return new Option('--http-origin <origin>', 'let pages of this origin connect; may be repeated').argParser(list);
}

export function secretFileFlag(): Option {
  return new Option(
    '--secret-file <file>',
    "the cluster's secret; by default SLOTMESH_SECRET, or else this user's own",
  );
}

export function jsonFlag(): Option {
  return new Option('--json', 'print one JSON value a line, on a terminal too');
}

/** Its variable is not SLOTMESH_ID: on a node's machine that holds the node's id, and would make all events one. */
export function idempotencyFlag(): Option {
  return new Option('--id <key>', 'an idempotency key: for 24 h, a repeat with the same key runs nothing').env(
    'SLOTMESH_IDEMPOTENCY_KEY',
  );
}

export function dateOrderFlag(): Option {
  return new Option('--date-order <order>', 'of dates such as 04.03.2024').choices(dateOrders);
}

export function acceptLossFlag(): Option {
  return new OptionWithoutVariable('--accept-loss', 'run the code even if it strands or misreads stored data');
}
