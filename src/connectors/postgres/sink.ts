import type { Client as Database } from 'pg';
import { shown } from '../../app/name.ts';
import { messageOf, SlotmeshError } from '../../base/errors.ts';
import { peer } from '../peer.ts';
import { ServerErrors } from '../server-errors.ts';
import { serverUrl } from '../server-url.ts';
import type { Sink, SinkSession } from '../sink.ts';
import { diagnose } from './errors.ts';
import { Session, stallMaxMs } from './session.ts';

export interface PostgresSinkOptions {
  /** `postgres://USER:PASSWORD@HOST:PORT/DATABASE`. What it leaves out comes from the `PG*` variables. */
  readonly url: string;
  /** Its exact name, without quotes. Made if it is missing, with the columns `key` and `value`. */
  readonly table: string;
  /** Of that table and of the sink's own two. By default the connection's current schema. */
  readonly schema?: string | undefined;
  /** The columns of a unique index. A publication then replaces the row that has its values in them. */
  readonly upsert?: readonly string[] | undefined;
}

const tlsAdvice = "check the URL's host, and its sslrootcert, sslcert and sslkey";
/** Bounds the warnings, and their memory, for a value whose fields are data. */
const droppedFieldsMax = 20;

/**
 * Writes a row for each publication, in the transaction that moves the cursor. The column `key` gets the publishing
 * key, `value` the whole value, and any other column the value's field of that name.
 *
 * @example
 * postgresSink({ url: process.env.DATABASE_URL, table: 'alerts' });
 * postgresSink({ url: process.env.DATABASE_URL, table: 'devices', upsert: ['key'] });
 */
export function postgresSink({ url, table, schema, upsert = [] }: PostgresSinkOptions): Sink {
  const { host } = serverUrl(url, ['postgres', 'postgresql']);
  if (!Array.isArray(upsert)) {
    throw new SlotmeshError('BAD_SETTING', `upsert must be an array of columns, found ${shown(upsert)}`);
  }
  const errors = new ServerErrors(`PostgreSQL at ${host}`, tlsAdvice, diagnose);
  const dropped = new Set<string>();
  return {
    async open({ name, topic, warn }): Promise<SinkSession> {
      const onDropped = (field: string): void => {
        if (dropped.has(field) || dropped.size === droppedFieldsMax) return;
        dropped.add(field);
        warn?.(`leaves out the field ${shown(field)}: the table ${shown(table)} has no column for it`);
      };
      const database = await clientOf(url);
      // After an idle connection is lost, the next query fails without saying why.
      let loss: Error | undefined;
      database.on('error', (error) => {
        loss ??= error;
      });
      try {
        await database.connect();
        const target = { schema: schema ?? (await currentSchema(database)), table, upsert, onDropped };
        const session = new Session(database, name, target);
        const cursor = await session.open(topic);
        errors.worked();
        return {
          cursor,
          write: (batch) => session.write(batch).catch((error) => Promise.reject(errors.explain(loss ?? error))),
          close: () => database.end(),
        };
      } catch (error) {
        await database.end();
        throw errors.explain(error);
      }
    },
  };
}

async function clientOf(url: string): Promise<Database> {
  const { default: pg } = await peer(import('pg'), 'a PostgreSQL sink', 'pg');
  try {
    const timeouts = { connectionTimeoutMillis: 10_000, query_timeout: 2 * stallMaxMs };
    return new pg.Client({ connectionString: url, fallback_application_name: 'slotmesh', ...timeouts });
  } catch (error) {
    // It reads the files that the URL names.
    throw new SlotmeshError('BAD_SETTING', `the URL of PostgreSQL cannot be used: ${messageOf(error)}`);
  }
}

async function currentSchema(database: Database): Promise<string> {
  return (await database.query("select coalesce(current_schema(), 'public') as name")).rows[0].name;
}
