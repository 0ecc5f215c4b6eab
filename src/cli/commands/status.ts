import type { Command } from 'commander';
import type { ClusterStatus, HotKey, NodeStatus } from '../../client/status.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { feedColumns } from '../feed-status.ts';
import { counted, printable, printLine, printRows, printValue, showsTables } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(command)
    .description('Shows the nodes and their slots, whether the cluster is healthy, and what is waiting.')
    .action(async (flags: ClientFlags) => {
      const status = await withClient(flags, (client, wait) => client.status(wait));
      await (showsTables(flags) ? printTables(status) : printValue(status));
    });
}

/** `slotmesh feeds` has the others. */
const feedsShown = 10;

const isWorthShowing = ({ busy }: HotKey): boolean => busy >= 0.01;

function percent(part: number | undefined): string | undefined {
  return part === undefined ? undefined : `${Math.round(100 * part)}%`;
}

async function printTables(status: ClusterStatus): Promise<void> {
  const { healthy, epoch, keeper, slots, backlog, timers, deadLetters } = status;
  await printLine(`${healthy ? 'healthy' : 'not healthy'}: ${counted(slots, 'slot')}, epoch ${epoch}`);
  for (const { version, name, time } of status.releases.slice(0, 1)) {
    await printLine(printable(`version ${version} (${name}), deployed ${new Date(time).toISOString()}`));
  }
  await printRows(status.nodes, {}, (node: NodeStatus) => ({
    node: node.id,
    address: node.address,
    state: node.state,
    role: node.id === keeper ? 'keeper' : node.voter ? 'voter' : '',
    ...(node.zone ? { zone: node.zone } : {}),
    capacity: Number(node.capacity.toPrecision(3)),
    share: Math.round(node.share),
    slots: node.slots,
    copies: node.copies,
    load: percent(node.load),
    busy: node.silent ? 'no answer' : percent(node.busy),
    'events/s': node.eventsPerSecond,
    handled: node.handled,
    backlog: node.backlog,
  }));
  await printRows(status.hotKeys.filter(isWorthShowing), {}, ({ key, node, eventsPerSecond, busy, tooHot }) => ({
    'hottest keys': key,
    node,
    'events/s': eventsPerSecond,
    busy: `${percent(busy)}${tooHot ? ', too hot' : ''}`,
  }));
  await printRows(status.backlogs, {}, ({ key, events }) => ({ 'longest backlogs': key, events }));
  const holding = status.feeds.filter(({ state, units }) => state !== 'caught-up' && units.length > 0);
  await printRows(holding.slice(0, feedsShown), {}, feedColumns);
  await printLine(
    `${counted(backlog, 'event')} waiting, ${counted(timers, 'timer')}, ${counted(deadLetters, 'dead letter')}`,
  );
  for (const note of status.notes) await printLine(printable(`note: ${note}`));
}
