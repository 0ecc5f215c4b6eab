// Files into a cluster, for `run` and `send`.
import { type Command, Option } from 'commander';
import type { AnyEvent } from '../app/event.ts';
import type { Client } from '../client/client.ts';
import { type LineRecord, sendRecords } from '../client/records.ts';
import { type InputOptions, inputFormats, readRecords, sourceName } from '../connectors/files/index.ts';
import type { EventOutline } from '../wire/calls.ts';
import { exitStatus } from './exit.ts';
import { counted, note, showProgress } from './output.ts';

export type InputFlags = Pick<InputOptions, 'format' | 'delimiter' | 'decimal'>;

export interface FeedOptions {
  readonly input: InputOptions;
  /** How long the cluster may take nothing. */
  readonly timeoutMs: number | undefined;
  readonly id?: string | undefined;
}

export interface Fed {
  readonly read: number;
  readonly rejected: number;
}

const progressMs = 100;

export function addInputFlags(command: Command): Command {
  return command
    .addOption(new Option('--format <format>', "by default from each file's extension").choices(inputFormats))
    .option('--delimiter <character>', 'CSV: one character, or "tab"; by default found from the header')
    .addOption(new Option('--decimal <mark>', 'CSV: the decimal mark of numbers').choices(['.', ',']));
}

export function inputOf({ name, hasSchema, jsonSchema }: EventOutline, flags: InputFlags): InputOptions {
  return {
    event: name,
    hasSchema,
    jsonSchema,
    format: flags.format,
    delimiter: flags.delimiter,
    decimal: flags.decimal,
  };
}

/** Sends every record as the event. A bad one is reported with its file and line, and the others go on. */
export async function feed(
  client: Client,
  event: AnyEvent,
  sources: readonly string[],
  { input, timeoutMs, id }: FeedOptions,
): Promise<Fed> {
  const fed = { read: 0, rejected: 0 };
  async function* recordsOf(source: string): AsyncGenerator<LineRecord[]> {
    for await (const records of readRecords(source, input)) {
      fed.read += records.length;
      yield records;
    }
  }
  const ticker = setInterval(() => showProgress(`${counted(fed.read, 'record')} read`), progressMs);
  try {
    await sendRecords(client, event, sources.map(recordsOf), {
      timeoutMs,
      id,
      onReject({ message }, line, source) {
        fed.rejected++;
        process.exitCode = exitStatus.failure;
        note(`${sourceName(sources[source]!)} line ${line}: ${message}`);
      },
    });
    return fed;
  } finally {
    clearInterval(ticker);
    showProgress('');
  }
}

export function describeFed({ read, rejected }: Fed): string {
  return `${counted(read, 'record')} read${rejected > 0 ? `, ${rejected} rejected` : ''}`;
}
