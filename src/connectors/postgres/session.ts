import type { Client as Database } from 'pg';
import { shown } from '../../app/name.ts';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { toJson } from '../../base/json.ts';
import type { Publication } from '../../client/publication.ts';
import type { Refusal, SinkBatch } from '../sink.ts';
import { Catalog } from './catalog.ts';
import { faultOf, missingPrivilege, queryCanceled, stateOf } from './errors.ts';
import { Misfit } from './row.ts';
import { Table, type Target } from './table.ts';

/** Longer than any batch takes. It frees the cursor's row from a frozen copy, and the sink from a dead connection. */
export const stallMaxMs = 60_000;

const definitions = {
  inserted: '(id bigint generated always as identity primary key, key text not null, value jsonb)',
  upserted: '(key text primary key, value jsonb)',
  cursors: '(sink text primary key, topic text not null, target text not null, cursor text)',
  columns: '(sink text, name text, primary key (sink, name))',
  rejects:
    '(sink text not null, rejected_at timestamptz not null default now(), publication text not null, cause text not null)',
};

/** A sink's transactions over one connection. Nothing outlasts a transaction, so a pooler may stand between. */
export class Session {
  readonly #database: Database;
  readonly #catalog: Catalog;
  readonly #sink: string;
  readonly #target: Target;
  #isUnicode = true;

  constructor(database: Database, sink: string, target: Target) {
    this.#database = database;
    this.#catalog = new Catalog(database);
    this.#sink = sink;
    this.#target = target;
  }

  /** Makes what is missing, and gives the stored cursor. */
  async open(topic: string): Promise<string | undefined> {
    const database = this.#database;
    const { table, upsert } = this.#target;
    await this.#begin();
    // Two connections that make one table at once would collide, even with "if not exists".
    await database.query("select pg_advisory_xact_lock(hashtext('slotmesh_cursors'))");
    this.#isUnicode = (await database.query('show server_encoding')).rows[0].server_encoding === 'UTF8';
    await this.#make('slotmesh_cursors', () => definitions.cursors);
    await this.#make('slotmesh_rejects', () => definitions.rejects);
    if (upsert.length > 0) await this.#make('slotmesh_columns', () => definitions.columns);
    await this.#make(table, () => definitionOf(this.#target));
    await (await this.#table()).check();
    const cursors = this.#qualified('slotmesh_cursors');
    await database.query(`insert into ${cursors} values ($1, $2, $3) on conflict do nothing`, [
      this.#sink,
      topic,
      table,
    ]);
    const { rows } = await database.query(`select topic, target, cursor from ${cursors} where sink = $1`, [this.#sink]);
    const [stored] = rows;
    if (stored.topic !== topic || stored.target !== table) {
      const task = `writes the topic "${stored.topic}" to the table "${stored.target}"`;
      throw new SlotmeshError('BAD_SETTING', `the sink "${this.#sink}" ${task}; give this one a name of its own`);
    }
    await database.query('commit');
    return stored.cursor ?? undefined;
  }

  async write({ from, to, publications }: SinkBatch): Promise<Refusal[] | 'stale'> {
    await this.#begin();
    // First, because its lock makes a rival copy wait here, and then find that the cursor has moved.
    const { rowCount } = await this.#database.query(
      `update ${this.#qualified('slotmesh_cursors')} set cursor = $3 where sink = $1 and cursor is not distinct from $2`,
      [this.#sink, from, to],
    );
    const refusals = rowCount ? await this.#writeRows(publications) : 'stale';
    await this.#database.query('commit');
    return refusals;
  }

  async #begin(): Promise<void> {
    // A deferred constraint would fail the commit, too late to tell which row broke it.
    await this.#database.query(
      `begin isolation level read committed; set constraints all immediate;
       set local idle_in_transaction_session_timeout = ${stallMaxMs}`,
    );
  }

  async #writeRows(publications: readonly Publication<unknown>[]): Promise<Refusal[]> {
    const table = await this.#table();
    const known = table.mirrored.size;
    const refusals = await this.#insertOrReject(table, publications);
    if (table.mirrored.size > known) {
      await this.#database.query(
        `insert into ${this.#qualified('slotmesh_columns')} select $1, unnest($2::text[]) on conflict do nothing`,
        [this.#sink, [...table.mirrored]],
      );
    }
    return refusals;
  }

  async #mirrored(): Promise<Set<string>> {
    if (this.#target.upsert.length === 0) return new Set();
    const text = `select name from ${this.#qualified('slotmesh_columns')} where sink = $1`;
    return new Set((await this.#database.query(text, [this.#sink])).rows.map(({ name }) => name));
  }

  /** Read for each batch, so that a column which was added meanwhile is not left empty. */
  async #table(): Promise<Table> {
    const { schema, table } = this.#target;
    return new Table(this.#database, this.#target, await this.#catalog.columns(schema, table), await this.#mirrored());
  }

  /** Halves a batch that the table refuses, down to the rows at fault, and keeps those among the rejects. */
  async #insertOrReject(table: Table, publications: readonly Publication<unknown>[]): Promise<Refusal[]> {
    const error = await this.#attempt(() => table.insert(publications));
    if (!error) return [];
    const half = publications.length >> 1;
    if (half > 0) {
      return [
        ...(await this.#insertOrReject(table, publications.slice(0, half))),
        ...(await this.#insertOrReject(table, publications.slice(half))),
      ];
    }
    const publication = publications[0]!;
    const fault = error instanceof Misfit ? 'row' : faultOf(error);
    if (fault === 'outage' || (fault === 'set-up' && stateOf(error) === missingPrivilege)) throw error;
    // A value can name an object that is missing, as one of the type `regconfig` does.
    if (fault === 'set-up' && stateOf(await this.#attempt(() => table.convert(publication))) !== stateOf(error)) {
      throw error;
    }
    const { key, value } = publication;
    const cause = messageOf(error);
    await this.#database.query(
      `insert into ${this.#qualified('slotmesh_rejects')} (sink, publication, cause) values ($1, $2, $3)`,
      [this.#sink, this.#storable(toJson({ key, value })), this.#storable(cause)],
    );
    return [{ key, cause }];
  }

  /** Gives the error of statements that failed, with their effects undone. Throws one that fewer rows would meet too. */
  async #attempt(statements: () => Promise<void>): Promise<unknown> {
    await this.#database.query('savepoint batch');
    try {
      await statements();
      await this.#database.query('release batch');
      return undefined;
    } catch (error) {
      // A batch that outlasts `statement_timeout` would do so at every retry, and its halves may not.
      if (!(error instanceof Misfit) && faultOf(error) === 'outage' && stateOf(error) !== queryCanceled) throw error;
      await this.#database.query('rollback to batch; release batch');
      return error;
    }
  }

  /** With JSON's escapes for what the database's encoding may lack, which can be the very cause of the refusal. */
  #storable(text: string): string {
    if (this.#isUnicode) return text;
    return text.replace(/[\u0080-\uffff]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
  }

  /** Looks first, so that a role which may not create tables can use those made for it. */
  async #make(table: string, definition: () => string): Promise<void> {
    if (await this.#catalog.has(this.#target.schema, table)) return;
    await this.#database.query(`create table ${this.#qualified(table)} ${definition()}`);
  }

  #qualified(table: string): string {
    return [this.#target.schema, table].map((name) => this.#database.escapeIdentifier(name)).join('.');
  }
}

function definitionOf({ table, upsert }: Target): string {
  if (upsert.length === 0) return definitions.inserted;
  if (upsert.join() === 'key') return definitions.upserted;
  const advice = `make it with a unique index on (${upsert.join(', ')})`;
  throw new SlotmeshError('BAD_SETTING', `there is no table ${shown(table)}; for --upsert, ${advice}`);
}
