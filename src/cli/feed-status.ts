// What the commands say of the feeds that hold event time.
import type { Client } from '../client/client.ts';
import type { WaitOptions } from '../client/deadline.ts';
import { forgetCommand } from '../client/forget-command.ts';
import type { FeedStatus } from '../wire/event-time.ts';
import { note } from './output.ts';

export function feedColumns({ name, event, state, time, units, heldMs }: FeedStatus): Record<string, unknown> {
  return {
    feed: name,
    event,
    state,
    time: new Date(time).toISOString(),
    holds: units.join(', '),
    'held, s': units.length > 0 ? Math.round(heldMs / 1000) : undefined,
  };
}

/** For a named feed that has just ended. Its windows stay open, which would otherwise look like a fault. */
export async function noteHeldWindows(client: Client, name: string, wait: WaitOptions): Promise<void> {
  // Its records are committed, so a cluster that does not answer now must not make the command fail.
  const status = await client.status(wait).catch(() => undefined);
  const units = status?.feeds.find((feed) => feed.name === name)?.units ?? [];
  if (units.length === 0) return;
  const held = `the feed ${JSON.stringify(name)} holds back the time of ${units.map((unit) => `"${unit}"`).join(', ')}`;
  note(`note: ${held} until it runs again; if it will not, run: ${forgetCommand(name)}`);
}
