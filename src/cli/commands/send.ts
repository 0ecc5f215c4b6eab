import type { Command } from 'commander';
import { checkSources } from '../../connectors/files/index.ts';
import { eventIn } from '../../wire/calls.ts';
import { idempotencyFlag } from '../common-flags.ts';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { addInputFlags, describeFed, feed, type InputFlags, inputOf } from '../feed.ts';
import { noteHeldWindows } from '../feed-status.ts';
import { settle } from '../follow-status.ts';
import { note } from '../output.ts';

export function define(command: Command): void {
  addClientFlags(addInputFlags(command))
    .description('Sends each record as an event, and waits until all have run, on every hop.')
    .argument('<event>', "the event's name")
    .argument(
      '[file...]',
      'lines, CSV, NDJSON or JSON, which may be gzipped; stdin by default, or as -; or JSON itself',
    )
    .addOption(idempotencyFlag())
    .option('--feed <name>', 'names the feed, so that windows wait for its next run')
    .addHelpText('after', `\nExamples:\n  slotmesh send word '{"word":"be"}'\n  slotmesh send order orders.csv`)
    .action(send);
}

function send(
  name: string,
  files: string[],
  flags: ClientFlags & InputFlags & { id?: string; feed?: string },
): Promise<void> {
  const sources = files.length > 0 ? files : ['-'];
  return withClient(flags, async (client, wait) => {
    const [event, { events }] = await Promise.all([client.event(name, wait), client.outline(wait)]);
    const input = inputOf(eventIn({ events }, name)!, flags);
    await checkSources(sources, input);
    const fed = await feed(client, event, sources, { input, timeoutMs: flags.timeout, id: flags.id, name: flags.feed });
    const failure = await settle(client, flags.timeout);
    note(describeFed(fed));
    if (flags.feed !== undefined) await noteHeldWindows(client, flags.feed, wait);
    if (failure) throw failure;
  });
}
