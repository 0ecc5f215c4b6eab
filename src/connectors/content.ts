import { isUtf8 } from 'node:buffer';
import { shown } from '../app/name.ts';
import { SlotmeshError } from '../base/errors.ts';
import { parseJson } from './files/json.ts';
import { Unreadable } from './files/records.ts';
import type { Content } from './source.ts';

/** A record is one JSON value, or a text that becomes `{ text }`. */
export const recordFormats = ['json', 'text'] as const;
export type RecordFormat = (typeof recordFormats)[number];

export const notUtf8: Content = { problem: 'it is not valid UTF-8' };

/** Drops a byte order mark. */
const utf8 = new TextDecoder();

export function checkFormat(format: RecordFormat): void {
  if (recordFormats.includes(format)) return;
  throw new SlotmeshError('BAD_SETTING', `format must be "json" or "text", found ${shown(format)}`);
}

export function contentOf(bytes: Uint8Array, format: RecordFormat): Content {
  if (!isUtf8(bytes)) return notUtf8;
  const text = utf8.decode(bytes);
  const payload = format === 'json' ? parseJson(text) : { text };
  return payload instanceof Unreadable ? { problem: `it ${payload.reason}` } : { payload };
}
