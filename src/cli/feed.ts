// Files into a cluster, for `run` and `send`.
import { type Command, Option } from 'commander';
import type { AnyEvent } from '../app/event.ts';
import { Runs } from '../client/bulk.ts';
import type { Client } from '../client/client.ts';
import { type InputOptions, inputFormats, readRecords, sourceName } from '../connectors/files/index.ts';
import type { InputRecord } from '../connectors/files/records.ts';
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

/** Many times what `sendAll` has under way at once. */
const linesRemembered = 1 << 20;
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
  const origins = new Origins();
  const fed = { read: 0, rejected: 0 };
  const reject = (origin: string, cause: string): void => {
    fed.rejected++;
    process.exitCode = exitStatus.failure;
    note(`${origin}: ${cause}`);
  };
  function* payloadsOf(records: readonly InputRecord[], source: string): Generator<unknown> {
    for (const record of records) {
      if ('problem' in record) reject(`${sourceName(source)} line ${record.line}`, record.problem);
      else {
        origins.add(record.line);
        yield record.payload;
      }
    }
  }
  async function* runs(): AsyncGenerator<Iterable<unknown>> {
    for (const source of sources) {
      origins.open(source);
      for await (const records of readRecords(source, input)) {
        fed.read += records.length;
        yield payloadsOf(records, source);
      }
    }
  }
  const ticker = setInterval(() => showProgress(`${counted(fed.read, 'record')} read`), progressMs);
  try {
    await client.sendAll(event, new Runs(runs()), {
      timeoutMs,
      id,
      onReject: (error, index) => reject(origins.of(index), error.message),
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

/** Where the latest payloads came from, by their number. */
class Origins {
  readonly #lines = new Float64Array(linesRemembered);
  readonly #sources: { readonly name: string; readonly first: number }[] = [];
  #count = 0;

  open(source: string): void {
    this.#sources.push({ name: sourceName(source), first: this.#count });
  }

  add(line: number): void {
    this.#lines[this.#count++ % linesRemembered] = line;
  }

  of(index: number): string {
    const { name, first } = this.#sources.findLast((source) => source.first <= index)!;
    const isRemembered = this.#count - index <= linesRemembered;
    return isRemembered
      ? `${name} line ${this.#lines[index % linesRemembered]}`
      : `${name} record ${index - first + 1}`;
  }
}
