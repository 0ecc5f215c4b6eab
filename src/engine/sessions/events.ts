import { type AnyEvent, type EventType, event } from '../../app/event.ts';
import { type UnitDefinition, unit } from '../../app/unit.ts';
import {
  type GatewayMessage,
  gatewayEvent,
  type PackedCalls,
  type SessionMessage,
  sessionEvent,
  sessionKeepMs,
  sessionOf,
} from '../../wire/session.ts';

export const SessionEvent: EventType<SessionMessage | PackedCalls> = {
  ...event<SessionMessage | PackedCalls>('session', { key: sessionOf }),
  name: sessionEvent,
};

export const GatewayEvent: EventType<GatewayMessage> = {
  ...event<GatewayMessage>('gateway', { key: 'gateway' }),
  name: gatewayEvent,
};

/** A unit that every node has, whatever its app. It has the name of its one event. */
export function ownUnit<State>({ name }: AnyEvent, state: () => State): UnitDefinition {
  return { ...unit(name.slice(1), { state, idleMs: sessionKeepMs }), name };
}
