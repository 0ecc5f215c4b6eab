import type { Command } from 'commander';
import { shown } from '../../app/name.ts';
import { limits } from '../../base/limits.ts';
import { parseJson } from '../../connectors/files/json.ts';
import { Unreadable } from '../../connectors/files/records.ts';
import { shapeOf } from '../../connectors/files/schema.ts';
import { readWhole } from '../../connectors/files/source.ts';
import { idempotencyFlag } from '../common-flags.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { usageError } from '../exit.ts';
import { note } from '../output.ts';

/** Takes any value, so a whole number that a double cannot hold is read as a BigInt. */
const anyShape = shapeOf({ anyOf: [{}] });

const examples = `
Examples:
  slotmesh set customer c42 '{"plan":"pro","quota":500}'
  slotmesh get customer c42 | jq '.quota = 500' | slotmesh set customer c42 -`;

export function define(command: Command): void {
  addClientFlags(command)
    .description("Replaces one key's whole state, in order with the key's events. Its timers stay.")
    .argument('<unit>', "the unit's name")
    .argument('<key>', 'the key')
    .argument('<json>', 'the state as get prints it, or - to read it from stdin')
    .addOption(idempotencyFlag())
    .addHelpText('after', examples)
    .action(set);
}

async function set(unit: string, key: string, json: string, flags: ClientFlags & { id?: string }): Promise<void> {
  // JSON is longer than what it is sent as.
  const state = parseJson(json === '-' ? await readWhole(json, 4 * limits.repairBytes) : json, anyShape);
  if (state instanceof Unreadable) throw usageError(state.said('the state'));
  const { existed, notes } = await withClient(flags, (client, wait) =>
    client.admin.set(unit, key, state, { ...wait, id: flags.id, json: true }),
  );
  for (const text of notes) note(text);
  note(`${existed ? 'replaced' : 'created'} the state of ${shown(key)} in unit "${unit}"`);
}
