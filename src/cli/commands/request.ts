import { type Command, InvalidArgumentError } from 'commander';
import { parseJson } from '../../connectors/files/json.ts';
import { Unreadable } from '../../connectors/files/records.ts';
import { idempotencyFlag } from '../common-flags.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { printValue } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Sends one event, and prints the first reply of its flow as JSON.')
    .argument('<event>', "the event's name")
    .argument('<json>', `its payload, such as '{"word":"be"}'`, payloadOf)
    .addOption(idempotencyFlag())
    .action((name: string, payload: unknown, flags: ClientFlags & { id?: string }) =>
      withClient(flags, async (client, wait) => {
        await printValue(await client.request(await client.event(name, wait), payload, { ...wait, id: flags.id }));
      }),
    );
}

function payloadOf(text: string): unknown {
  const payload = parseJson(text);
  if (payload instanceof Unreadable) throw new InvalidArgumentError(`It ${payload.reason}.`);
  return payload;
}
