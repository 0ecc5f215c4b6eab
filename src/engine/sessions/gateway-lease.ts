import { type BigMap, map } from '../../app/big-map.ts';
import type { Context } from '../../app/context.ts';
import { type GatewayMessage, gatewayLeaseMs } from '../../wire/session.ts';
import { GatewayEvent, ownUnit, SessionEvent } from './events.ts';

interface Lease {
  /** Those that have leaves, and are connected to this gateway. */
  readonly sessions: BigMap<true>;
  isTimed: boolean;
  isOver: boolean;
}

/** One timer for all the pages of a gateway, so that an idle page costs no writes. Its key is the lease's id. */
export const gatewayLeases = ownUnit<Lease>(GatewayEvent, () => ({ sessions: map(), isTimed: false, isOver: false }));

/** Replies to a renewal with whether the lease still holds. One that is over stays so, and its gateway takes another. */
export function handleLease(message: GatewayMessage, ctx: Context<Lease, boolean>): void {
  const { state } = ctx;
  const { gateway } = message;
  if (message.kind === 'add') state.sessions.set(message.session, true);
  else if (message.kind === 'remove') state.sessions.delete(message.session);
  else if (message.kind === 'renew') ctx.reply(!state.isOver);
  else state.isOver = true;

  if (state.isOver) {
    for (const session of state.sessions.keys()) ctx.emit(SessionEvent, { kind: 'detach', session, gateway });
    state.sessions.clear();
  } else if (message.kind === 'renew' || !state.isTimed) {
    ctx.timer('lease', gatewayLeaseMs, GatewayEvent, { kind: 'expire', gateway });
    state.isTimed = true;
  }
}
