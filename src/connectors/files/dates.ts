import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import { Unreadable } from './records.ts';
import type { Shape } from './schema.ts';

export const dateOrders = ['dmy', 'mdy', 'ymd'] as const;
export type DateOrder = (typeof dateOrders)[number];

export function checkDateOrder(order: DateOrder | undefined): void {
  if (order === undefined || dateOrders.includes(order)) return;
  throw new SlotmeshError('BAD_SETTING', `--date-order must be dmy, mdy or ymd, found ${shown(order)}`);
}

const months = 'january february march april may june july august september october november december'.split(' ');

const dayPart =
  /(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?(\d{1,4}|[a-z]{3,9})[-./ ]+(\d\d?|[a-z]{3,9})[-./, ]+(\d{4}|\d\d?)\.?/;
const timePart = /(?:(?:T|,?\s+|:)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:\s?([ap])m)?)?/;
const zonePart = /(?:\s?(?:(z|utc|gmt)|(?:utc|gmt)?([+-]\d\d):?(\d\d)?)(?: \([^)]*\))?)?/;
const spelled = new RegExp(`^${dayPart.source}${timePart.source}${zonePart.source}$`, 'i');
/** ISO 8601 that is valid in every month, which is most of what files hold. */
const plainlyIso =
  /^\d{4}(?:-(?:0[1-9]|1[0-2])(?:-(?:0[1-9]|1\d|2[0-8])(?:T(?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?:Z|[+-](?:[01]\d|2[0-3]):[0-5]\d)?)?)?)?$/;
/** As in POSIX, 68 is 2068 and 69 is 1969. */
const centuryPivot = 69;

/**
 * Respells a date in ISO 8601, or gives `undefined` for text that is no date. Nothing is left to `new Date`, which
 * reads `04.03.2024` as 3 April, `2024-02-30` as 1 March and `45355` as a year.
 */
function isoDate(text: string, stated: DateOrder | undefined): string | Unreadable | undefined {
  if (plainlyIso.test(text)) return text;
  const match = spelled.exec(text);
  if (!match) return undefined;
  const parts = match.slice(1, 4) as [string, string, string];
  const order = evidentOrder(parts) ?? stated;
  // Also 25.03.2024: were some rows taken, sending the file again with the flag would repeat them.
  if (order === undefined) {
    const fix = 'pass --date-order dmy, mdy or ymd, or write it year first, as in 2024-12-31';
    return new Unreadable(`is ${shown(text)}, a date whose order is not known; ${fix}`);
  }
  const day = dayOf(parts[order.indexOf('y')]!, parts[order.indexOf('m')]!, parts[order.indexOf('d')]!);
  const time = timeOf(match.slice(4));
  if (day && time !== undefined && !Number.isNaN(Date.parse(day + time))) return day + time;
  return new Unreadable(`is ${shown(text)}, which is no real date or time in the order ${order}`);
}

function evidentOrder([first, second, third]: readonly [string, string, string]): DateOrder | undefined {
  if (/^\d{4}$/.test(first)) return 'ymd';
  if (/^\D/.test(first)) return 'mdy';
  return /^\D/.test(second) && third.length === 4 ? 'dmy' : undefined;
}

function dayOf(yearText: string, monthText: string, dayText: string): string | undefined {
  if (!/^(?:\d\d){1,2}$/.test(yearText) || !/^\d\d?$/.test(dayText)) return undefined;
  const century = yearText.length === 4 ? '' : Number(yearText) < centuryPivot ? '20' : '19';
  const month = Number(monthText) || months.findIndex((name) => name.startsWith(monthText.toLowerCase())) + 1;
  const day = `${century}${yearText}-${padded(month)}-${padded(dayText)}`;
  return new Date(day).getUTCDate() === Number(dayText) ? day : undefined;
}

function timeOf(parts: readonly (string | undefined)[]): string | undefined {
  const [hourText, minute, second = '00', fraction, half, utc, zoneHours, zoneMinutes = '00'] = parts;
  const isUtc = utc !== undefined || (Number(zoneHours) === 0 && zoneMinutes === '00');
  const zone = isUtc ? 'Z' : zoneHours ? `${zoneHours}:${zoneMinutes}` : '';
  if (hourText === undefined) return zone && `T00:00:00${zone}`;
  if (half && Number(hourText) > 12) return undefined;
  const hour = half ? (Number(hourText) % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : hourText;
  return `T${padded(hour)}:${minute}:${second}${fraction ? `.${fraction}` : ''}${zone}`;
}

function padded(value: string | number): string {
  return String(value).padStart(2, '0');
}

/** The value for a field that takes a Date, or text from which its schema makes one. */
export function readDate(text: string, field: Shape, stated: DateOrder | undefined): unknown {
  const iso = isoDate(text, stated);
  return typeof iso === 'string' && !field.takes('date-text') ? new Date(iso) : iso;
}

const isoText = /^\d{4}-\d\d-\d\d(?:T[\d:.]+(?:Z|[+-]\d\d:\d\d)?)?$/;

/** The value for a field that takes ISO 8601 text. Text that suits it is left for the schema to judge, unchanged. */
export function readIsoText(
  text: string,
  field: Shape,
  stated: DateOrder | undefined,
): string | Unreadable | undefined {
  return isoText.test(text) || field.patterns.some((pattern) => pattern.test(text)) ? text : isoDate(text, stated);
}

export const dateWanted = 'a date such as 2024-12-31 or 2024-12-31T23:59:00Z';
