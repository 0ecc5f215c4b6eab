import { isUtf8 } from 'node:buffer';
import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import type { DateOrder } from './files/dates.ts';
import { parseJson, withNatives } from './files/json.ts';
import { Unreadable } from './files/records.ts';
import type { Shape } from './files/schema.ts';
import type { Content } from './source.ts';

/** A record is one JSON value, or a text that becomes `{ text }`. */
export const recordFormats = ['json', 'text'] as const;
export type RecordFormat = (typeof recordFormats)[number];

/** How a broker's records become an event's input. */
export interface Decoding {
  readonly format: RecordFormat;
  readonly shape: Shape;
  readonly dateOrder: DateOrder | undefined;
}

export const notUtf8: Content = { problem: 'it is not valid UTF-8' };

/** Drops a byte order mark. */
const utf8 = new TextDecoder();

export function checkFormat(format: RecordFormat): void {
  if (recordFormats.includes(format)) return;
  throw new SlotmeshError('BAD_SETTING', `format must be "json" or "text", found ${shown(format)}`);
}

export function contentOf(bytes: Uint8Array, { format, shape, dateOrder }: Decoding): Content {
  if (!isUtf8(bytes)) return notUtf8;
  const text = utf8.decode(bytes);
  return checked(format === 'json' ? parseJson(text, shape, dateOrder) : { text });
}

export function contentOfFields(fields: Record<string, string>, { shape, dateOrder }: Decoding): Content {
  return checked(withNatives(fields, shape, dateOrder));
}

function checked(payload: unknown): Content {
  return payload instanceof Unreadable ? { problem: payload.said('it') } : { payload };
}
