import type { Client as Database, DatabaseError } from 'pg';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { toJson } from '../base/json.ts';
import type { Publication } from '../client/subscription.ts';
import { peer } from './peer.ts';
import { serverUrl } from './server-url.ts';
import type { Refusal, Sink, SinkBatch, SinkSession } from './sink.ts';

export interface PostgresSinkOptions {
  /** `postgres://USER:PASSWORD@HOST:PORT/DATABASE`. What it leaves out comes from the `PG*` variables. */
  readonly url: string;
  /** Its exact name, without quotes. Made if it is missing, with the columns `id`, `key` and `value`. */
  readonly table: string;
  /** Of that table and of the sink's own two. By default the connection's current schema. */
  readonly schema?: string | undefined;
}

/** Longer than any batch takes. It frees the cursor's row from a frozen copy, and the sink from a dead connection. */
const stallMaxMs = 60_000;

/** In these, `%1$I` is the schema and `%2$I` the table. The server fills them in. */
const tables = {
  rows: '(id bigint generated always as identity primary key, key text not null, value jsonb)',
  slotmesh_cursors: '(sink text primary key, topic text not null, target text not null, cursor text)',
  slotmesh_rejects:
    '(sink text not null, rejected_at timestamptz not null default now(), publication text not null, cause text not null)',
};

/** SQLSTATE classes for a row's own fault: bad data, a constraint, a size limit, or a trigger's exception. */
const rowFault = /^(22|23|44|54|P0)/;
/** And for a wrong login, database, schema, table or privilege. */
const settingFault = /^(28|3D|3F|42)/;

/**
 * Inserts a row for each publication, in the transaction that moves the cursor. The column `key` gets the publishing
 * key, `value` the whole value, and any other column the value's field of that name.
 *
 * @example
 * postgresSink({ url: process.env.DATABASE_URL, table: 'alerts' });
 */
export function postgresSink(options: PostgresSinkOptions): Sink {
  const { host } = serverUrl(options.url, ['postgres', 'postgresql']);
  const explain = (error: unknown): never => {
    if (error instanceof SlotmeshError) throw error;
    const code = settingFault.test((error as DatabaseError).code ?? '') ? 'BAD_SETTING' : 'UNREACHABLE';
    throw new SlotmeshError(code, `PostgreSQL at ${host}: ${messageOf(error) || (error as DatabaseError).code}`);
  };
  return {
    async open({ name, topic }): Promise<SinkSession> {
      const { default: pg } = await peer(import('pg'), 'a PostgreSQL sink', 'pg');
      const database = new pg.Client({
        connectionString: options.url,
        connectionTimeoutMillis: 10_000,
        query_timeout: 2 * stallMaxMs,
      });
      // The query that was waiting, or the next one, fails too.
      database.on('error', () => {});
      const table = new Table(database, name, options);
      try {
        await database.connect();
        const cursor = await table.open(topic);
        return { cursor, write: (batch) => table.write(batch).catch(explain), close: () => database.end() };
      } catch (error) {
        await database.end();
        return explain(error);
      }
    },
  };
}

/** The sink's table, over one connection. Names and values reach the server as parameters only. */
class Table {
  readonly #database: Database;
  readonly #sink: string;
  readonly #name: string;
  #schema: string | undefined;
  #columns: readonly string[] = [];

  constructor(database: Database, sink: string, { table, schema }: PostgresSinkOptions) {
    this.#database = database;
    this.#sink = sink;
    this.#name = table;
    this.#schema = schema;
  }

  /** Makes what is missing, and gives the stored cursor. */
  async open(topic: string): Promise<string | undefined> {
    const database = this.#database;
    await this.#begin();
    // Two connections that make one table at once would collide, even with "if not exists".
    await database.query("select pg_advisory_xact_lock(hashtext('slotmesh_cursors'))");
    this.#schema ??= (await database.query("select coalesce(current_schema(), 'public') as name")).rows[0].name;
    await this.#make('slotmesh_cursors', tables.slotmesh_cursors);
    await this.#make('slotmesh_rejects', tables.slotmesh_rejects);
    await this.#make(this.#name, tables.rows);
    this.#columns = await this.#columnsOf(this.#name);
    await this.#run('insert into %1$I.slotmesh_cursors values ($1, $2, $3) on conflict do nothing', [
      this.#sink,
      topic,
      this.#name,
    ]);
    const [stored] = await this.#run('select topic, target, cursor from %1$I.slotmesh_cursors where sink = $1', [
      this.#sink,
    ]);
    if (stored!.topic !== topic || stored!.target !== this.#name) {
      const task = `writes the topic "${stored!.topic}" to the table "${stored!.target}"`;
      throw new SlotmeshError('BAD_SETTING', `the sink "${this.#sink}" ${task}; give this one a name of its own`);
    }
    await database.query('commit');
    return stored!.cursor ?? undefined;
  }

  async write({ from, to, publications }: SinkBatch): Promise<Refusal[] | 'stale'> {
    await this.#begin();
    // First, because its lock makes a rival copy wait here, and then find that the cursor has moved.
    const moved = await this.#run(
      'update %1$I.slotmesh_cursors set cursor = $3 where sink = $1 and cursor is not distinct from $2 returning sink',
      [this.#sink, from, to],
    );
    const refusals = moved.length > 0 ? await this.#insertOrReject(publications) : 'stale';
    await this.#database.query('commit');
    return refusals;
  }

  async #begin(): Promise<void> {
    // A deferred constraint would fail the commit, too late to tell which row broke it.
    await this.#database.query('begin isolation level read committed; set constraints all immediate');
    await this.#database.query("select set_config('idle_in_transaction_session_timeout', $1, true)", [stallMaxMs]);
  }

  /** Halves a batch that the table refuses, down to the rows at fault, and keeps those among the rejects. */
  async #insertOrReject(publications: readonly Publication<unknown>[]): Promise<Refusal[]> {
    await this.#database.query('savepoint batch');
    let cause: string;
    try {
      await this.#insert(publications);
      await this.#database.query('release batch');
      return [];
    } catch (error) {
      if (!rowFault.test((error as DatabaseError).code ?? '')) throw error;
      cause = messageOf(error);
    }
    await this.#database.query('rollback to batch; release batch');
    const half = publications.length >> 1;
    if (half > 0) {
      return [
        ...(await this.#insertOrReject(publications.slice(0, half))),
        ...(await this.#insertOrReject(publications.slice(half))),
      ];
    }
    const { key, value } = publications[0]!;
    await this.#run('insert into %1$I.slotmesh_rejects (sink, publication, cause) values ($1, $2, $3)', [
      this.#sink,
      toJson({ key, value }),
      cause,
    ]);
    return [{ key, cause }];
  }

  /** Neighbours that fill the same columns share a statement. The columns that it leaves out get their defaults. */
  async #insert(publications: readonly Publication<unknown>[]): Promise<void> {
    const runs: { columns: string[]; rows: object[] }[] = [];
    for (const { key, value } of publications) {
      const isRecord = typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype;
      const fields = new Map<string, unknown>(Object.entries({ ...(isRecord ? value : {}), key, value }));
      const columns = this.#columns.filter((column) => fields.get(column) !== undefined);
      if (runs.at(-1)?.columns.join('\0') !== columns.join('\0')) runs.push({ columns, rows: [] });
      runs.at(-1)!.rows.push(Object.fromEntries(columns.map((column) => [column, fields.get(column)])));
    }
    for (const { columns, rows } of runs) {
      if (columns.length === 0) {
        throw new SlotmeshError(
          'BAD_SETTING',
          `the table "${this.#name}" needs a column named "key", "value" or after a field`,
        );
      }
      const list = columns.map((_, index) => `%${index + 3}$I`).join(', ');
      const template = `insert into %1$I.%2$I (${list}) select ${list} from jsonb_populate_recordset(null::%1$I.%2$I, $1)`;
      await this.#run(template, [toJson(rows)], [this.#name, ...columns]);
    }
  }

  /** Looks first, so that a role which may not create tables can use those made for it. */
  async #make(table: string, definition: string): Promise<void> {
    if ((await this.#columnsOf(table)).length === 0)
      await this.#run(`create table %1$I.%2$I ${definition}`, [], [table]);
  }

  /** Those that take a value: the database fills generated ones. */
  async #columnsOf(table: string): Promise<string[]> {
    const { rows } = await this.#database.query(
      `select column_name from information_schema.columns
       where table_schema = $1 and table_name = $2 and is_generated = 'NEVER' and identity_generation is distinct from 'ALWAYS'`,
      [this.#schema, table],
    );
    return rows.map((row) => row.column_name);
  }

  /** Has the server quote the names into the template, and runs the result. */
  async #run(
    template: string,
    values: unknown[],
    names: readonly string[] = [this.#name],
  ): Promise<Record<string, string | null>[]> {
    const { rows } = await this.#database.query('select format($1, variadic $2::text[]) as text', [
      template,
      [this.#schema, ...names],
    ]);
    return (await this.#database.query(String(rows[0].text), values)).rows;
  }
}
