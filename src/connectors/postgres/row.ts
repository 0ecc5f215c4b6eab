// How a publication becomes a row.
import { shown } from '../../app/name.ts';
import type { Publication } from '../../client/subscription.ts';
import type { Column, Shape } from './catalog.ts';

/** Values for `toJson`, by column, in the table's order. */
export type Row = ReadonlyMap<string, unknown>;

/** Why a publication gives no row. */
export class Misfit extends Error {}

const other: Shape = { kind: 'other' };

/** The column that a name means: the one spelled like it, or else the one that it would make without quotes. */
export function columnFor(name: string, columns: ReadonlyMap<string, unknown>): string | undefined {
  if (columns.has(name)) return name;
  const folded = name.replace(/[A-Z]/g, (letter) => letter.toLowerCase());
  return columns.has(folded) ? folded : undefined;
}

/** `onDropped` hears of each field that is stored nowhere. */
export function rowOf(
  { key, value }: Publication<unknown>,
  columns: ReadonlyMap<string, Column>,
  onDropped: (field: string) => void,
): Row {
  const given = byColumn({ ...(isRecord(value) && value), key, value }, columns, (field) => {
    if (!columns.has('value') && field !== 'key' && field !== 'value') onDropped(field);
  });
  const row = new Map<string, unknown>();
  for (const { name, shape, isGenerated } of columns.values()) {
    if (given.has(name) && !isGenerated) row.set(name, written(given.get(name), shape));
  }
  if (row.size === 0) throw new Misfit('the table has no column named "key", "value" or after one of its fields');
  return row;
}

function byColumn(
  record: Record<string, unknown>,
  columns: ReadonlyMap<string, unknown>,
  onDropped?: (field: string) => void,
): Map<string, unknown> {
  const given = new Map<string, unknown>();
  for (const [field, value] of Object.entries(record)) {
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

/** A value with PostgreSQL's own text wherever JSON would lose or change it. */
function written(value: unknown, shape: Shape): unknown {
  if (typeof value === 'number') return Number.isFinite(value) ? value : String(value);
  if (typeof value !== 'object' || value === null) return value;
  if (value instanceof Date) return Number.isNaN(value.getTime()) ? String(value) : value;
  if (ArrayBuffer.isView(value)) {
    if (shape.kind !== 'bytes') return value;
    return `\\x${Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString('hex')}`;
  }
  if (!isRecord(value)) {
    // An array of several dimensions has the type of an array of one.
    const shapeOf = (item: unknown): Shape =>
      shape.kind !== 'array' ? other : Array.isArray(item) ? shape : shape.element;
    return Array.from(value as Iterable<unknown>, (item) => written(item, shapeOf(item)));
  }
  const members = shape.kind === 'composite' ? shape.members : undefined;
  const fields = members ? [...byColumn(value, members)] : Object.entries(value);
  return Object.fromEntries(fields.map(([name, field]) => [name, written(field, members?.get(name)?.shape ?? other)]));
}

function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
}
