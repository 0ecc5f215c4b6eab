import type { Command } from 'commander';
import { SlotmeshError } from '../../base/errors.ts';
import type { DateOrder } from '../../connectors/files/dates.ts';
import { parseJson } from '../../connectors/files/json.ts';
import { Unreadable } from '../../connectors/files/records.ts';
import { shapeOf } from '../../connectors/files/schema.ts';
import { eventIn } from '../../wire/calls.ts';
import { dateOrderFlag, idempotencyFlag } from '../common-flags.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { note, printValue } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Sends one event, and prints the first reply of its flow as JSON, if there is one.')
    .argument('<event>', "the event's name")
    .argument('<json>', `its payload, such as '{"word":"be"}'`)
    .addOption(idempotencyFlag())
    .addOption(dateOrderFlag())
    .action((name: string, json: string, flags: ClientFlags & { id?: string; dateOrder?: DateOrder }) =>
      withClient(flags, async (client, wait) => {
        const [event, { events }] = await Promise.all([client.event(name, wait), client.outline(wait)]);
        const shape = shapeOf(eventIn({ events }, name)?.jsonSchema);
        const payload = parseJson(json, shape, flags.dateOrder);
        if (payload instanceof Unreadable) command.error(`error: ${payload.said('the payload')}`);
        try {
          await printValue(await client.request(event, payload, { ...wait, id: flags.id }));
        } catch (error) {
          // A script that took this for a failure would apply the event again.
          if (!(error instanceof SlotmeshError && error.code === 'NO_REPLY')) throw error;
          note('the event was applied, and its flow ended without a reply');
        }
      }),
    );
}
