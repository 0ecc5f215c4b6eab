import { hostname } from 'node:os';
import type { Command } from 'commander';
import { type Forecast, forecast, type Proposal } from '../../topology/forecast.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { amount } from '../flags.ts';
import { counted, printLine, printRows, printValue, showsTables } from '../output.ts';

interface JoinFlags extends ClientFlags {
  readonly capacity: number;
  readonly host?: string;
  readonly zone?: string;
}

export function define(command: Command): void {
  command.description('Shows which slots a change would move and which copies it would make. Changes nothing.');
  addClientFlags(command.command('join'))
    .description('a new node joins')
    .argument('<node>', "the new node's id")
    .option('--capacity <n>', 'its capacity', amount, 1)
    .option('--host <name>', "its machine's name (this machine's)")
    .option('--zone <name>', 'its zone')
    .action((node: string, { capacity, host = hostname(), zone = '', ...flags }: JoinFlags) =>
      show({ kind: 'join', node, capacity, host, zone }, flags),
    );
  addClientFlags(command.command('leave'))
    .description('a node leaves for good')
    .argument('<node>', "the node's id")
    .action((node: string, flags: ClientFlags) => show({ kind: 'leave', node }, flags));
  addClientFlags(command.command('capacity'))
    .description("a node's capacity changes")
    .argument('<node>', "the node's id")
    .argument('<n>', 'its new capacity', amount)
    .action((node: string, capacity: number, flags: ClientFlags) => show({ kind: 'capacity', node, capacity }, flags));
}

async function show(proposal: Proposal, flags: ClientFlags): Promise<void> {
  const result = forecast(await withClient(flags, (client, wait) => client.admin.topology(wait)), proposal);
  await (showsTables(flags) ? printTables(result) : printValue(result));
}

async function printTables({ epoch, moves, copies, nodes }: Forecast): Promise<void> {
  const copiesTo = new Map(copies.map(({ to, slots }) => [to, slots.length]));
  await printRows(nodes, {}, ({ id, slotsBefore, slotsAfter }) => ({
    node: id,
    'slots now': slotsBefore,
    'slots after': slotsAfter,
    'copies to receive': copiesTo.get(id) ?? 0,
  }));
  await printRows(moves, {}, ({ from, to, slots }) => ({ from: from ?? '', to, slots: slots.length }));
  const total = (lists: Forecast['copies']): string => counted(lists.flatMap(({ slots }) => slots).length, 'slot');
  await printLine(`from epoch ${epoch}: ${total(moves)} would change owner, and ${total(copies)} would be copied`);
}
