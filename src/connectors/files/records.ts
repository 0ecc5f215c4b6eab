import { existsSync } from 'node:fs';
import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { DateOrder } from './dates.ts';

export const inputFormats = ['lines', 'csv', 'ndjson', 'json'] as const;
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
  /** CSV: a name for each column of a file that has no header. A column with a blank name is skipped. */
  readonly columns?: readonly string[] | undefined;
  /** Of a file with no byte order mark. UTF-8 unless given. */
  readonly encoding?: string | undefined;
  /** Of dates that do not show it, such as `04.03.2024`. */
  readonly dateOrder?: DateOrder | undefined;
}

/** What a reader has to say of a file besides its records. */
export interface InputListener {
  /** Something that may be a mistake, and rejects no record. */
  onWarning?(message: string): void;
  /** Called before the first record if their `line` counts the items of a JSON document. */
  onItems?(): void;
}

/** A payload or the reason why there is none, with the line of the file on which the record starts. */
export type InputRecord = { line: number; payload: unknown } | InputProblem;
export type InputProblem = { line: number; problem: string };

/** Why a value cannot be read. Returned, not thrown: a file may hold millions, and a stack trace is slow. */
export class Unreadable {
  readonly reason: string;
  /** The innermost field of a JSON value that the reason is about. */
  readonly field: string | undefined;

  constructor(reason: string, field?: string) {
    this.reason = reason;
    this.field = field;
  }

  in(field: string): Unreadable {
    return new Unreadable(this.reason, field);
  }

  /** The reason as a sentence about `whole`, or about the field in it. */
  said(whole: string): string {
    return `${this.field === undefined ? whole : shown(this.field)} ${this.reason}`;
  }
}

/** What messages call a source. */
export function sourceName(source: string): string {
  return source === '-' ? 'stdin' : isInline(source) ? 'the inline JSON' : source;
}

/** Whether JSON was given in place of a file's name. `[old] orders.csv` is a name, and so is that of any file. */
export function isInline(source: string): boolean {
  return /^\s*[{[]/.test(source) && !/\.[a-z]+$/i.test(source) && !existsSync(source);
}

/** A problem with a whole file. */
export function badFile(source: string, causeAndFix: string): SlotmeshError {
  return new SlotmeshError('BAD_INPUT', `${sourceName(source)}: ${causeAndFix}`);
}
