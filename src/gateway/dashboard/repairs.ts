import { failureOf, SlotmeshError } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { adminPath } from '../access.ts';
import { readText } from '../body.ts';
import { answerJson } from '../exchange.ts';
import type { Route, RouteParts } from '../route.ts';

/** Ends before the page gives up. */
const wait = { timeoutMs: 8000 };

/** Any schema at all lets a whole number that is too large for a double be read as a BigInt. */
const anyState = { title: 'state' };

/** A repair that has been read from its call and not yet made. */
interface Repair {
  /** Completes "NAME asks to …". It holds no state or payload, which would outlive an erasure in the log. */
  readonly what: string;
  readonly subject: object;
  make(client: Client): Promise<object>;
}

/** What only a session from `slotmesh dashboard --admin` may do. */
export function dashboardRepairs({ backing: { log, readJson }, access, limits }: RouteParts): Route[] {
  const route = (action: string, read: (fields: URLSearchParams) => Repair): Route => ({
    method: 'POST',
    path: `${adminPath}/${action}`,
    async serve(exchange, { client }) {
      const { admin, label: link } = access.holderOf(exchange) ?? {};
      if (!admin) throw new SlotmeshError('FORBIDDEN', 'this takes a link from slotmesh dashboard --admin');
      const { what, subject, make } = read(new URLSearchParams(await readText(exchange.incoming, limits)));
      const entry = { admin, link, action, ...subject, from: exchange.incoming.socket.remoteAddress };
      // First, so that a crash leaves no change unlogged, and as a warning, which an embedded node logs too.
      log.warn(entry, `${admin} asks the dashboard to ${what}`);
      try {
        answerJson(exchange, 200, await make(client));
      } catch (error) {
        // Its message may quote the state.
        log.warn(entry, `${admin} failed to ${what}: ${failureOf(error, 'INTERNAL').code}`);
        throw error;
      }
    },
  });
  const letters = (action: 'retry' | 'drop'): Route =>
    route(action, (fields) => {
      const id = required(fields, 'ids').split(' ');
      return {
        what: `${action} ${id.length === 1 ? `the dead letter ${quoted(id[0]!)}` : `${id.length} dead letters`}`,
        subject: { ids: id },
        make: async ({ admin }) => ({ count: await admin[`${action}DeadLetters`]({ id }, wait) }),
      };
    });
  return [
    letters('retry'),
    letters('drop'),
    route('cancel', (fields) => {
      const [unit, key] = [required(fields, 'unit'), required(fields, 'key')];
      return {
        what: `cancel the run ${quoted(key)} of workflow ${quoted(unit)}`,
        subject: { unit, key },
        make: async (client) => ({ cancelled: await client.cancel(unit, key, wait) }),
      };
    }),
    route('edit', (fields) => {
      const [unit, key] = [required(fields, 'unit'), required(fields, 'key')];
      const [state, shown] = [readJson(required(fields, 'state'), anyState), required(fields, 'shown')];
      // Refuses what is not JSON. Its large numbers must stay doubles, or they would not print as they did.
      readJson(shown, anyState);
      return {
        what: `edit the key ${quoted(key)} of unit ${quoted(unit)}`,
        subject: { unit, key },
        make: ({ admin }) => admin.set(unit, key, state, { ...wait, json: true, expected: JSON.parse(shown) }),
      };
    }),
  ];
}

const quoted = (text: string): string => JSON.stringify(text);

function required(fields: URLSearchParams, name: string): string {
  const value = fields.get(name);
  if (value === null) throw new SlotmeshError('BAD_INPUT', `the field "${name}" is missing`);
  return value;
}
