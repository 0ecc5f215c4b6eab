import type { EventType } from '../event.ts';
import { noteOptions } from '../options.ts';
import type { FormerlyOption } from '../renames.ts';
import { type Unit, unit } from '../unit.ts';

export interface DedupeOptions<Payload, Reply> extends FormerlyOption {
  /** Takes the payload of each first event. It may have another key. */
  readonly to: EventType<unknown, Payload, Reply>;
  /** How long after a first event its key counts as seen. 24 h by default. */
  readonly withinMs?: number;
}

const dayMs = 24 * 60 * 60 * 1000;

/**
 * A unit that passes on the first event of each key, and only counts its repeats. The event's key is its identity.
 *
 * @example
 * const Delivered = event<Order>('delivered', { key: 'orderId' });
 * const once = dedupe('once', Delivered, { to: Placed });
 */
export function dedupe<Payload, Reply>(
  name: string,
  event: EventType<unknown, Payload, Reply>,
  options: DedupeOptions<NoInfer<Payload>, NoInfer<Reply>>,
): Unit<{ untilMs: number; repeats: number }> {
  const { to, withinMs = dayMs, formerly } = options;
  const made = unit(name, { state: () => ({ untilMs: 0, repeats: 0 }), idleMs: withinMs, formerly }).on(
    event,
    (payload, ctx) => {
      if (ctx.now < ctx.state.untilMs) ctx.state.repeats++;
      else {
        ctx.state = { untilMs: ctx.now + withinMs, repeats: 0 };
        ctx.emit(to, payload);
      }
    },
  );
  return noteOptions(made, `dedupe "${name}"`, options, { to: true, withinMs: true, formerly: true });
}
