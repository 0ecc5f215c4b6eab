import { type Command, InvalidArgumentError, Option } from 'commander';
import type { IndexValue } from '../../app/indexes.ts';
import { messageOf } from '../../base/errors.ts';
import { limits } from '../../base/limits.ts';
import { boundFromJson, boundNames } from '../../client/index-query.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { wholeNumber } from '../flags.ts';
import { note, printRows, printValue } from '../output.ts';
import { columnsOf } from '../sorted-states.ts';

/** Commander would take a bare `null` for a flag without a value. */
type Bounds = Partial<Record<(typeof boundNames)[number], { readonly value: IndexValue }>>;

interface SelectFlags extends ClientFlags, Bounds {
  readonly by: string;
  readonly desc?: boolean;
  readonly limit?: number;
  readonly after?: string;
  readonly count?: boolean;
}

const meanings = {
  eq: 'only this value, or arrays that start with this one; a Date is {"$date":"2030-01-31T12:00:00Z"}',
  gt: 'only values above this',
  gte: 'only this value and those above',
  lt: 'only values below this',
  lte: 'only this value and those below',
};

export function define(command: Command): void {
  command
    .description("Prints a unit's {key,state} in the order of one of its indexes, a page at a time.")
    .argument('<unit>', "the unit's name")
    .requiredOption('--by <index>', "the index's name");
  for (const name of boundNames) command.option(`--${name} <json>`, meanings[name], bound);
  command
    .option('--desc', 'highest first')
    .option('--limit <n>', 'rows at most (100)', wholeNumber(1, limits.selectRows))
    .option('--after <cursor>', 'the page after the one that gave this cursor')
    .addOption(new Option('--count', 'print the number of keys instead').conflicts('after'));
  addClientFlags(command).action((unit: string, flags: SelectFlags) =>
    withClient(flags, async (client, wait) => {
      const { by, desc, limit, after } = flags;
      const bounds = boundNames.flatMap((name) => (flags[name] ? [[name, flags[name].value]] : []));
      const query = { by, ...Object.fromEntries(bounds), ...wait };
      if (flags.count) return printValue(await client.count(unit, query));
      const { rows, cursor } = await client.select(unit, { ...query, order: desc ? 'desc' : 'asc', limit, after });
      await printRows(rows, flags, columnsOf);
      if (cursor) note(`there are more; for the next page add: --after ${cursor}`);
    }),
  );
}

function bound(json: string): Bounds['eq'] {
  try {
    return { value: boundFromJson('It', json) };
  } catch (error) {
    throw new InvalidArgumentError(`${messageOf(error)}.`);
  }
}
