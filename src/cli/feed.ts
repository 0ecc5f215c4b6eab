// Files into a cluster, for `run` and `send`.
import { fstatSync } from 'node:fs';
import { type Command, Option } from 'commander';
import type { AnyEvent } from '../app/event.ts';
import type { Client } from '../client/client.ts';
import { type LineRecord, sendRecords } from '../client/records.ts';
import { type InputOptions, inputFormats, readRecords, sourceName } from '../connectors/files/index.ts';
import type { EventOutline } from '../wire/calls.ts';
import { dateOrderFlag } from './common-flags.ts';
import { exitStatus } from './exit.ts';
import { counted, note, showProgress } from './output.ts';

export type InputFlags = Pick<InputOptions, 'format' | 'delimiter' | 'decimal' | 'columns' | 'encoding' | 'dateOrder'>;

export interface FeedOptions {
  readonly input: InputOptions;
  /** How long the cluster may take nothing. */
  readonly timeoutMs: number | undefined;
  readonly id?: string | undefined;
  /** The feed's name. */
  readonly name?: string | undefined;
}

export interface Fed {
  readonly read: number;
  readonly rejected: number;
}

const progressMs = 100;

/** The flags of every reader of files, whether it reads them once or follows them. */
export function addTextFlags(command: Command): Command {
  return command
    .option('--encoding <name>', 'of files with no byte order mark, such as windows-1252; by default utf-8')
    .addOption(dateOrderFlag());
}

export function addInputFlags(command: Command): Command {
  command
    .addOption(new Option('--format <format>', "by default from each file's extension").choices(inputFormats))
    .option('--delimiter <character>', 'CSV: one character, or "tab"; by default found from the header')
    .addOption(new Option('--decimal <mark>', 'CSV: the decimal mark of numbers').choices(['.', ',']))
    .option('--columns <names>', 'CSV with no header: its columns, such as item,,qty', (text) => text.split(','));
  return addTextFlags(command);
}

export function inputOf({ name, hasSchema, jsonSchema }: EventOutline, flags: InputFlags): InputOptions {
  return {
    event: name,
    hasSchema,
    jsonSchema,
    format: flags.format,
    delimiter: flags.delimiter,
    decimal: flags.decimal,
    columns: flags.columns,
    encoding: flags.encoding,
    dateOrder: flags.dateOrder,
  };
}

/** Sends every record as the event. A bad one is reported with its file and line, and the others go on. */
export async function feed(
  client: Client,
  event: AnyEvent,
  sources: readonly string[],
  { input, timeoutMs, id, name }: FeedOptions,
): Promise<Fed> {
  const fed = { read: 0, rejected: 0 };
  const documents = new Set<number>();
  async function* recordsOf(source: string, index: number): AsyncGenerator<LineRecord[]> {
    const listener = { onWarning: (text: string) => note(`warning: ${text}`), onItems: () => documents.add(index) };
    for await (const records of readRecords(source, input, listener)) {
      fed.read += records.length;
      yield records;
    }
  }
  const ticker = setInterval(() => showProgress(`${counted(fed.read, 'record')} read`), progressMs);
  try {
    await sendRecords(client, event, sources.map(recordsOf), {
      timeoutMs,
      id,
      feed: name,
      input: sources.length === 1 && sources[0] === '-' && !fstatSync(0).isFile() ? 'stream' : 'whole',
      onReject({ message }, line, source) {
        fed.rejected++;
        process.exitCode = exitStatus.failure;
        note(`${sourceName(sources[source]!)} ${documents.has(source) ? 'item' : 'line'} ${line}: ${message}`);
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
