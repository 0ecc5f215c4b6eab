import { type Command, Option } from 'commander';
import { SlotmeshError } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import type { WaitOptions } from '../../client/deadline.ts';
import { HopError } from '../../client/failures.ts';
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
      if (failure) throw await withNewLetter(client, failure, wait);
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

/** The letter that was retried is gone, and the operator needs the id of the one that took its place. */
async function withNewLetter(client: Client, failure: SlotmeshError, wait: WaitOptions): Promise<SlotmeshError> {
  if (!(failure instanceof HopError)) return failure;
  for await (const { id } of client.deadLetters(wait)) {
    if (!id.endsWith(`-${failure.hop}`)) continue;
    return new SlotmeshError(failure.code, `${failure.message}; the new dead letter is ${id}`, failure.outcome);
  }
  return failure;
}

function columnsOf({ id, time, event, key, message, payload }: DeadLetter): Record<string, unknown> {
  return { id, time: new Date(time).toISOString(), event, key, cause: short(message), payload: short(payload) };
}

function short(value: unknown): string {
  const text = cellOf(value);
  return text.length > cellCharacters ? `${text.slice(0, cellCharacters)}…` : text;
}
