// How a publication becomes a row.
import { shown } from '../../app/name.ts';
import type { Publication } from '../../client/publication.ts';
import type { Column, Shape } from './catalog.ts';

/** Values for `JSON.stringify`, by column. Rows that fill the same columns have them in the same order. */
export type Row = Readonly<Record<string, unknown>>;

/** Why a publication gives no row. */
export class Misfit extends Error {}

const other: Shape = { kind: 'other' };

/** The column that a name means: the one spelled like it, or else the one that it would make without quotes. */
export function columnFor(name: string, columns: ReadonlyMap<string, unknown>): string | undefined {
  if (columns.has(name)) return name;
  // PostgreSQL folds only ASCII letters.
  const folded = /[^ -~]/.test(name) ? name.replace(/[A-Z]/g, (letter) => letter.toLowerCase()) : name.toLowerCase();
  return columns.has(folded) ? folded : undefined;
}

/** `onDropped` hears of each field that is stored nowhere. */
export function rowOf(
  { key, value }: Publication<unknown>,
  columns: ReadonlyMap<string, Column>,
  onDropped: (field: string) => void,
): Row {
  const record: Record<string, unknown> = { key, value, ...(isRecord(value) && value) };
  // Adding them after the spread takes V8 many times as long as overwriting them.
  record.key = key;
  record.value = value;
  const given = byColumn(record, columns, (field) => {
    if (!columns.has('value') && field !== 'key' && field !== 'value') onDropped(field);
  });
  const cells: [string, unknown][] = [];
  for (const { name, shape, isGenerated } of columns.values()) {
    if (given.has(name) && !isGenerated) cells.push([name, written(given.get(name), shape)]);
  }
  if (cells.length === 0) throw new Misfit('the table has no column named "key", "value" or after one of its fields');
  return Object.fromEntries(cells);
}

function byColumn(
  record: Record<string, unknown>,
  columns: ReadonlyMap<string, unknown>,
  onDropped?: (field: string) => void,
): Map<string, unknown> {
  const given = new Map<string, unknown>();
  for (const field in record) {
    const value = record[field];
    if (value === undefined) continue;
    const column = columnFor(field, columns);
    const isTaken =
      column !== undefined && column !== field && Object.hasOwn(record, column) && record[column] !== undefined;
    if (column === undefined || isTaken) onDropped?.(field);
    else if (given.has(column))
      throw new Misfit(`two of its fields differ only in case, and fit the column ${shown(column)}`);
    else given.set(column, value);
  }
  return given;
}

/** A value in JSON's types, with PostgreSQL's own text wherever those would lose or change it. */
function written(value: unknown, shape: Shape): unknown {
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? String(value) : value;
  if (ArrayBuffer.isView(value)) {
    const bytes = Buffer.from(value.buffer, value.byteOffset, value.byteLength);
    return shape.kind === 'bytes' ? `\\x${bytes.toString('hex')}` : bytes.toString('base64');
  }
  if (!isRecord(value)) {
    // An array of several dimensions has the type of an array of one.
    const shapeOf = (item: unknown): Shape =>
      shape.kind !== 'array' ? other : Array.isArray(item) ? shape : shape.element;
    return Array.from(value as Iterable<unknown>, (item) => written(item, shapeOf(item)));
  }
  const members = shape.kind === 'composite' ? shape.members : undefined;
  const fields = members ? Object.fromEntries(byColumn(value, members)) : { ...value };
  for (const name in fields) fields[name] = written(fields[name], members?.get(name)?.shape ?? other);
  return fields;
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
