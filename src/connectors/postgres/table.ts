import type { Client as Database } from 'pg';
import { shown } from '../../app/name.ts';
import { SlotmeshError } from '../../base/errors.ts';
import type { Publication } from '../../client/publication.ts';
import type { Column } from './catalog.ts';
import { stateOf } from './errors.ts';
import { columnFor, Misfit, type Row, rowOf } from './row.ts';

export interface Target {
  readonly schema: string;
  readonly table: string;
  readonly upsert: readonly string[];
  readonly onDropped: (field: string) => void;
}

const noUniqueIndex = '42P10';

/** The statements that write to the user's table, as its columns are now. Values reach it as one JSON parameter. */
export class Table {
  /** The columns that the sink's upserts have ever filled. The others are the table's own. */
  mirrored: ReadonlySet<string>;
  readonly #database: Database;
  readonly #target: Target;
  readonly #columns: ReadonlyMap<string, Column>;
  /** The columns of `upsert`. */
  readonly #unique: readonly Column[];
  readonly #name: string;

  constructor(database: Database, target: Target, columns: ReadonlyMap<string, Column>, mirrored: ReadonlySet<string>) {
    this.mirrored = mirrored;
    this.#database = database;
    this.#target = target;
    this.#columns = columns;
    this.#name = `${database.escapeIdentifier(target.schema)}.${database.escapeIdentifier(target.table)}`;
    if ([...columns.values()].every(({ isGenerated }) => isGenerated)) {
      throw this.#mistake('has no column that this role may fill; grant it INSERT');
    }
    this.#unique = target.upsert.map((name) => {
      const column = columnFor(name, columns);
      if (column === undefined) throw this.#mistake(`has no column ${shown(name)}, which --upsert names`);
      return columns.get(column)!;
    });
  }

  /** Has the server plan an upsert, so that a missing index is found before the first publication. */
  async check(): Promise<void> {
    if (this.#unique.length === 0) return;
    const unique = this.#list(this.#unique);
    try {
      await this.#database.query(`explain insert into ${this.#name} default values on conflict (${unique}) do nothing`);
    } catch (error) {
      if (stateOf(error) !== noUniqueIndex) throw error;
      throw this.#mistake(`needs an index for --upsert; run: create unique index on ${this.#name} (${unique})`);
    }
  }

  async insert(publications: readonly Publication<unknown>[]): Promise<void> {
    const mirrored = new Set(this.mirrored);
    for (const rows of this.#runs(publications)) {
      const filled = this.#filledBy(rows[0]!);
      if (this.#unique.length > 0) for (const { name } of filled) mirrored.add(name);
      const text = `insert into ${this.#name} (${this.#list(filled)}) ${this.#select(filled)} ${this.#onConflict(filled, mirrored)}`;
      await this.#database.query(text, [JSON.stringify(rows)]);
    }
    // Only now, since a failure undoes all of the statements.
    this.mirrored = mirrored;
  }

  /** Only converts a publication's values to their columns' types, which fails for no fault but its own. */
  async convert(publication: Publication<unknown>): Promise<void> {
    const row = this.#rowOf(publication);
    await this.#database.query(this.#select(this.#filledBy(row)), [JSON.stringify([row])]);
  }

  /** Neighbours that fill the same columns share a statement, but one statement cannot upsert a row twice. */
  #runs(publications: readonly Publication<unknown>[]): Row[][] {
    const runs: Row[][] = [];
    const upserted = new Set<string>();
    let filled: string | undefined;
    for (const publication of publications) {
      const row = this.#rowOf(publication);
      const names = Object.keys(row).join('\0');
      const identity = this.#unique.length > 0 && JSON.stringify(this.#unique.map(({ name }) => row[name]));
      if (names !== filled || (identity && upserted.has(identity))) {
        runs.push([]);
        upserted.clear();
      }
      filled = names;
      if (identity) upserted.add(identity);
      runs.at(-1)!.push(row);
    }
    return runs;
  }

  #rowOf(publication: Publication<unknown>): Row {
    const row = rowOf(publication, this.#columns, this.#target.onDropped);
    // A null conflicts with nothing, so each such publication would add a row.
    const empty = this.#unique.find(({ name, hasDefault }) =>
      Object.hasOwn(row, name) ? row[name] === null : !hasDefault,
    );
    if (empty) throw new Misfit(`it has no value for the column ${shown(empty.name)}, which --upsert names`);
    return row;
  }

  #filledBy(row: Row): Column[] {
    return Object.keys(row).map((name) => this.#columns.get(name)!);
  }

  #select(filled: readonly Column[]): string {
    // The table's row type needs no names, but it also checks the columns that are left out, as nulls.
    if (filled.some(({ type }) => type === null)) {
      return `select ${this.#list(filled)} from jsonb_populate_recordset(null::${this.#name}, $1)`;
    }
    const types = filled.map(({ name, type }) => `${this.#database.escapeIdentifier(name)} ${type}`);
    return `select * from jsonb_to_recordset($1) as given (${types.join(', ')})`;
  }

  /** A mirrored column becomes what an insert would have made it, so a field that a state has lost leaves no stale value. */
  #onConflict(filled: readonly Column[], mirrored: ReadonlySet<string>): string {
    if (this.#unique.length === 0) return '';
    const changes = [...this.#columns.values()]
      .filter((column) => !this.#unique.includes(column) && !column.isGenerated)
      .filter((column) => filled.includes(column) || (mirrored.has(column.name) && !column.isKept))
      .map(({ name }) => this.#database.escapeIdentifier(name))
      .map((name) => `${name} = excluded.${name}`);
    const action = changes.length > 0 ? `update set ${changes.join(', ')}` : 'nothing';
    return `on conflict (${this.#list(this.#unique)}) do ${action}`;
  }

  #list(columns: readonly Column[]): string {
    return columns.map(({ name }) => this.#database.escapeIdentifier(name)).join(', ');
  }

  #mistake(text: string): SlotmeshError {
    return new SlotmeshError('BAD_SETTING', `the table ${shown(this.#target.table)} ${text}`);
  }
}
