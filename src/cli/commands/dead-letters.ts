import { type Command, Option } from 'commander';
import type { DeadLetter } from '../../wire/calls.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { settle } from '../follow-status.ts';
import { cellOf, note, printRows, showsTables } from '../output.ts';

interface LetterFlags extends ClientFlags {
  readonly retry?: string;
  readonly drop?: string;
}

/** A payload may be a megabyte; `--json` has all of it. */
const cellCharacters = 80;

export function define(command: Command): void {
  addClientFlags(command)
    .description('Lists the events that failed for good. They are kept until they are retried or dropped.')
    .addOption(new Option('--retry <id>', 'send this one again, and wait until it has run').conflicts('drop'))
    .option('--drop <id>', 'forget this one')
    .action(deadLetters);
}

function deadLetters({ retry, drop, ...flags }: LetterFlags): Promise<void> {
  return withClient(flags, async (client, wait) => {
    if (retry !== undefined) {
      await client.admin.retryDeadLetter(retry, wait);
      const failure = await settle(client, flags.timeout);
      if (failure) throw failure;
      note(`${retry} has run`);
    } else if (drop !== undefined) {
      await client.admin.dropDeadLetter(drop, wait);
      note(`${drop} is dropped`);
    } else {
      const count = await printRows(client.deadLetters(wait), flags, columnsOf);
      if (count === 0 && showsTables(flags)) note('there are no dead letters');
    }
  });
}

function columnsOf({ id, time, event, key, message, payload }: DeadLetter): Record<string, unknown> {
  return { id, time: new Date(time).toISOString(), event, key, cause: short(message), payload: short(payload) };
}

function short(value: unknown): string {
  const text = cellOf(value);
  return text.length > cellCharacters ? `${text.slice(0, cellCharacters)}…` : text;
}
