import type { Command } from 'commander';
import { SlotmeshError } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import type { WaitOptions } from '../../client/deadline.ts';
import { HopError } from '../../client/failures.ts';
import type { DeadLetter } from '../../wire/calls.ts';
import type { LetterFilter } from '../../wire/letter-filter.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { choosing, OptionWithoutVariable } from '../flags.ts';
import { settle } from '../follow-status.ts';
import { cellOf, counted, note, printRows, showsTables } from '../output.ts';

interface LetterFlags extends ClientFlags, Omit<LetterFilter, 'id'> {
  readonly retry?: string[];
  readonly drop?: string[];
  readonly retryAll?: boolean;
  readonly dropAll?: boolean;
}

/** A payload may be a megabyte; `--json` has all of it. */
const cellCharacters = 80;
const actions = {
  retry: ['--retry <id...>', 'send these again, and wait until they have run'],
  drop: ['--drop <id...>', 'forget these'],
  retryAll: ['--retry-all', 'retry all that fit the filters'],
  dropAll: ['--drop-all', 'forget all that fit the filters'],
} as const;

const caution = "retry runs after its key's later events, and can overwrite what they did";

export function define(command: Command): void {
  command.description('Lists the events that failed for good. They are kept until they are retried or dropped.');
  for (const [name, [flag, help]] of Object.entries(actions)) {
    command.addOption(
      new OptionWithoutVariable(flag, help).conflicts(Object.keys(actions).filter((it) => it !== name)),
    );
  }
  command
    .addOption(choosing('--event <name>', 'only letters of this event'))
    .addOption(choosing('--unit <name>', 'only letters that failed in this unit'))
    .addOption(choosing('--key <key>', 'only letters of this key'))
    .addOption(choosing('--match <text>', 'only letters whose message holds this text'));
  addClientFlags(command)
    .addHelpText('after', `\nA key's letters are retried in the order in which they first failed.\nA ${caution}.`)
    .action(deadLetters);
}

function deadLetters(flags: LetterFlags): Promise<void> {
  const { retry, drop, retryAll, dropAll, event, unit, key, match } = flags;
  const given = Object.entries({ id: retry ?? drop, event, unit, key, match }).filter(([, it]) => it !== undefined);
  const filter: LetterFilter = Object.fromEntries(given);
  const isNarrowed = given.length > 0;
  const none = isNarrowed ? 'no dead letter fits the filters' : 'there are no dead letters';
  return withClient(flags, async (client, wait) => {
    if (retry || retryAll) {
      const count = await client.admin.retryDeadLetters(filter, wait);
      if (count === 0) return note(none);
      const failure = await settle(client, flags.timeout);
      if (failure) throw await withNewLetter(client, failure, count, wait);
      note(`${counted(count, 'dead letter')} ran; a ${caution}`);
    } else if (drop || dropAll) {
      const count = await client.admin.dropDeadLetters(filter, wait);
      note(count === 0 ? none : `dropped ${counted(count, 'dead letter')}`);
    } else {
      const count = await printRows(client.deadLetters({ ...filter, ...wait }), flags, columnsOf);
      if (count === 0 && showsTables(flags)) note(none);
    }
  });
}

/** The letter that was retried is gone, and the operator needs the id of the one that took its place. */
async function withNewLetter(
  client: Client,
  failure: SlotmeshError,
  retried: number,
  wait: WaitOptions,
): Promise<SlotmeshError> {
  if (retried > 1) note(`retried ${counted(retried, 'dead letter')}, and some failed again; a ${caution}`);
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
