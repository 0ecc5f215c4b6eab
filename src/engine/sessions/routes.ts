import type { Route } from '../../app/app.ts';
import type { AnyEvent } from '../../app/event.ts';
import { defaultPolicy } from '../../app/policy.ts';
import type { Binding, UnitDefinition } from '../../app/unit.ts';
import { unpackMessage } from '../../wire/session.ts';
import { HandlerContext } from '../execute/context.ts';
import { Table } from '../tables/rows.ts';
import { GatewayEvent, SessionEvent } from './events.ts';
import { gatewayLeases, handleLease } from './gateway-lease.ts';
import { SessionTurn } from './session-turn.ts';
import { sessions } from './state.ts';

export const sessionRoutes: readonly Route[] = [
  routeOf(SessionEvent, sessions, (message, ctx) => new SessionTurn(ctx).handle(unpackMessage(message))),
  routeOf(GatewayEvent, gatewayLeases, handleLease),
];

/** Lets the sweep of idle states pass over the slots that have never had one of these. */
export const hasSessionsRow = (slot: number): string => `sessions ${slot}`;

function routeOf(event: AnyEvent, unit: UnitDefinition, handle: Binding['handler']): Route {
  const handler = (message: never, ctx: HandlerContext): unknown => {
    const { parts, staging, task } = HandlerContext.turnOf(ctx);
    const row = hasSessionsRow(task.event.slot);
    if (!parts.rows.get(task.event.slot, Table.slot, row)) {
      staging.writer.u8(1);
      staging.put(Table.slot, row, staging.writer.length - 1);
    }
    return handle(message, ctx as never);
  };
  return { event, isQuery: false, steps: [{ unit, handler, policy: defaultPolicy }], isLimited: false };
}
