import { messageOf, SlotmeshError } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { adminPath } from '../access.ts';
import { answerJson, type Exchange, queryOf } from '../exchange.ts';
import type { Route, RouteParts } from '../route.ts';

/** Ends before the page gives up. */
const wait = { timeoutMs: 8000 };

/** A repair that has been read from its call and not yet made. */
interface Repair {
  /** Completes "NAME asks to …". It holds no state or payload, which would outlive an erasure in the log. */
  readonly what: string;
  make(client: Client): Promise<unknown>;
}

/** What only a session from `slotmesh dashboard --admin` may do. */
export function dashboardRepairs({ backing: { log }, access }: RouteParts): Route[] {
  const route = (action: string, read: (exchange: Exchange) => Repair | Promise<Repair>): Route => ({
    method: 'POST',
    path: `${adminPath}/${action}`,
    async serve(exchange, { client }) {
      const { admin, id: link } = access.holderOf(exchange) ?? {};
      if (!admin) throw new SlotmeshError('FORBIDDEN', 'this takes a link from slotmesh dashboard --admin');
      const { what, make } = await read(exchange);
      const fields = { admin, link, action, from: exchange.incoming.socket.remoteAddress };
      // First, so that a crash leaves no change unlogged, and as a warning, which an embedded node logs too.
      log.warn(fields, `${admin} asks the dashboard to ${what}`);
      try {
        answerJson(exchange, 200, (await make(client)) ?? {});
      } catch (error) {
        log.warn(fields, `${admin} failed to ${what}: ${messageOf(error)}`);
        throw error;
      }
    },
  });
  return [
    route('retry', (exchange) => {
      const id = required(exchange, 'id');
      return { what: `retry the dead letter ${quoted(id)}`, make: ({ admin }) => admin.retryDeadLetter(id, wait) };
    }),
    route('drop', (exchange) => {
      const id = required(exchange, 'id');
      return { what: `drop the dead letter ${quoted(id)}`, make: ({ admin }) => admin.dropDeadLetter(id, wait) };
    }),
  ];
}

const quoted = (text: string): string => JSON.stringify(text);

function required(exchange: Exchange, name: string): string {
  const value = queryOf(exchange, name);
  if (value === undefined) throw new SlotmeshError('BAD_INPUT', `the parameter "${name}" is missing`);
  return value;
}
