import type { Command } from 'commander';
import { addClientFlags, type ClientFlags, withClient } from '../connection.ts';
import { onStopSignal } from '../exit.ts';
import { cellOf, printLine, printValue, showsTables, stdoutClosed } from '../output.ts';
import { publicationsOf } from '../publications.ts';

interface SubscribeFlags extends ClientFlags {
  readonly key?: string;
  readonly from: string;
  readonly once?: boolean;
}

export function define(command: Command): void {
  addClientFlags(command)
    .description("Prints a topic's publications as {topic,key,value,cursor}, in order for each key, until Ctrl-C.")
    .argument('<topic>', "the topic's name")
    .option('--key <key>', 'only what this key published')
    .option('--from <now|start|cursor>', 'where to begin; a cursor goes on after its publication', 'now')
    .option('--once', 'end at what has been published so far')
    .action(subscribe);
}

function subscribe(topic: string, flags: SubscribeFlags): Promise<void> {
  return withClient(flags, async (client, wait) => {
    const stopping = new AbortController();
    onStopSignal((_, earlier) => (earlier === 0 ? stopping.abort() : process.exit(1)));
    stdoutClosed.addEventListener('abort', () => stopping.abort());
    const options = { ...wait, key: flags.key, from: flags.from, follow: !flags.once, signal: stopping.signal };
    for await (const { key, value, cursor } of publicationsOf(client, topic, options)) {
      // A table cannot be laid out before its last row.
      await (showsTables(flags)
        ? printLine(`${cellOf(key)}\t${cellOf(value)}`)
        : printValue({ topic, key, value, cursor }));
    }
  });
}
