import type { Source } from '../../src/connectors/index.ts';

/** Reads a source without a cluster, and keeps its position as one would. Each record's payload is `{ n }`. */
export class Reading {
  readonly numbers: number[] = [];
  readonly gaps: string[] = [];
  position: unknown;
  readonly #source: Source;

  constructor(source: Source, position?: unknown) {
    this.#source = source;
    this.position = position;
  }

  /** To the stream's end or, with a signal, until that aborts. */
  async read(signal?: AbortSignal): Promise<this> {
    const options = { follow: signal !== undefined, signal: signal ?? new AbortController().signal };
    for await (const record of this.#source.read(this.position, options)) {
      this.position = record.position;
      if ('gap' in record) this.gaps.push(record.gap);
      else if ('place' in record) this.numbers.push(record.payload.n);
    }
    return this;
  }
}

/** The code and message with which a first reading fails. */
export async function failureOf(source: () => Source): Promise<string> {
  try {
    await new Reading(source()).read();
    return 'no failure';
  } catch ({ code, message }) {
    return `${code} ${message}`;
  }
}
