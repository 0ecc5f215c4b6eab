import type { Client as Database } from 'pg';

/** As much of a type as decides how a value is written for it. */
export type Shape =
  | { readonly kind: 'bytes' | 'other' }
  | { readonly kind: 'array'; readonly element: Shape }
  | { readonly kind: 'composite'; readonly members: ReadonlyMap<string, { readonly shape: Shape }> };

export interface Column {
  readonly name: string;
  /** As SQL, quoted by the server. Null if it is in a schema whose names the role may not use. */
  readonly type: string | null;
  readonly shape: Shape;
  /** The database alone fills it. */
  readonly isGenerated: boolean;
  readonly hasDefault: boolean;
  /** An upsert leaves it as it is unless a field fills it: it identifies the row, or the role may not update it. */
  readonly isKept: boolean;
}

/** What the database says of its tables and types. */
export class Catalog {
  readonly #database: Database;
  readonly #shapes = new Map<number, Shape>();

  constructor(database: Database) {
    this.#database = database;
  }

  async has(schema: string, table: string): Promise<boolean> {
    const { rows } = await this.#database.query("select to_regclass(format('%I.%I', $1::text, $2::text)) as found", [
      schema,
      table,
    ]);
    return rows[0].found !== null;
  }

  /** Those on which the role has any privilege, by name. */
  async columns(schema: string, table: string): Promise<Map<string, Column>> {
    const { rows } = await this.#database.query(
      `select attname as name, atttypid,
         (select format_type(atttypid, atttypmod) from pg_type
          where oid = atttypid and has_schema_privilege(typnamespace, 'usage')) as type,
         attgenerated <> '' or attidentity = 'a' as "isGenerated",
         atthasdef or attidentity <> '' as "hasDefault",
         attidentity <> '' or not has_column_privilege(attrelid, attnum, 'update')
           or exists (select from pg_index where indrelid = attrelid and indisprimary and attnum = any (indkey))
           or exists (select from pg_attrdef where adrelid = attrelid and adnum = attnum
                      and pg_get_expr(adbin, adrelid) like 'nextval(%') as "isKept"
       from pg_attribute
       where attrelid = format('%I.%I', $1::text, $2::text)::regclass and attnum > 0 and not attisdropped
         and has_column_privilege(attrelid, attnum, 'select, insert, update, references')
       order by attnum`,
      [schema, table],
    );
    const columns = new Map<string, Column>();
    for (const { atttypid, ...column } of rows) {
      columns.set(column.name, { ...column, shape: await this.#shapeOf(atttypid) });
    }
    return columns;
  }

  async #shapeOf(type: number): Promise<Shape> {
    const shape = this.#shapes.get(type) ?? (await this.#readShape(type));
    this.#shapes.set(type, shape);
    return shape;
  }

  async #readShape(type: number): Promise<Shape> {
    const { rows } = await this.#database.query(
      "select oid = 'bytea'::regtype as bytes, typbasetype, typcategory, typelem, typrelid from pg_type where oid = $1",
      [type],
    );
    const { bytes, typbasetype, typcategory, typelem, typrelid } = rows[0];
    if (typbasetype) return this.#shapeOf(typbasetype);
    if (typcategory === 'A') return { kind: 'array', element: await this.#shapeOf(typelem) };
    if (!typrelid) return { kind: bytes ? 'bytes' : 'other' };
    const attributes = await this.#database.query(
      'select attname, atttypid from pg_attribute where attrelid = $1 and attnum > 0 and not attisdropped',
      [typrelid],
    );
    const members = new Map<string, { shape: Shape }>();
    for (const { attname, atttypid } of attributes.rows) members.set(attname, { shape: await this.#shapeOf(atttypid) });
    return { kind: 'composite', members };
  }
}
