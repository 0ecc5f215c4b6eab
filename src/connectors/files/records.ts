import { SlotmeshError } from '../../base/errors.ts';

export const inputFormats = ['lines', 'csv', 'ndjson'] as const;
export type InputFormat = (typeof inputFormats)[number];

export interface InputOptions {
  /** Follows the extension unless given; anything unknown, and stdin, is `lines`. */
  readonly format?: InputFormat | undefined;
  /** The event's name, for messages. */
  readonly event: string;
  /** The JSON Schema of the event's input, if its schema can give one. */
  readonly jsonSchema?: object | undefined;
  readonly hasSchema: boolean;
  /** CSV: one character, or `tab`. Found from the header unless given. */
  readonly delimiter?: string | undefined;
  /** CSV: the decimal mark. Once it is given, the other mark may group thousands. */
  readonly decimal?: '.' | ',' | undefined;
}

/** A payload or the reason why there is none, with the line of the file on which the record starts. */
export type InputRecord = { line: number; payload: unknown } | InputProblem;
export type InputProblem = { line: number; problem: string };

/** Why a value cannot be read. Returned, not thrown: a file may hold millions, and a stack trace is slow. */
export class Unreadable {
  readonly reason: string;

  constructor(reason: string) {
    this.reason = reason;
  }
}

/** What messages call a source. */
export function sourceName(source: string): string {
  return source === '-' ? 'stdin' : source;
}

/** A problem with a whole file. */
export function badFile(source: string, causeAndFix: string): SlotmeshError {
  return new SlotmeshError('BAD_INPUT', `${sourceName(source)}: ${causeAndFix}`);
}
