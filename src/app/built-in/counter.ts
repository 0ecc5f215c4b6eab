import { type EventType, numberOf, type Picker } from '../event.ts';
import { noteOptions } from '../options.ts';
import { type Unit, type UnitOptions, unit } from '../unit.ts';

export interface CounterOptions<Payload> extends Pick<UnitOptions<unknown>, 'idleMs' | 'formerly'> {
  /** What each event adds. 1 by default. */
  readonly by?: Picker<Payload, number>;
}

/**
 * A unit that counts an event for each key, or sums one of its fields.
 *
 * @example
 * const bytes = counter('bytes', Hit, { by: 'bytes' });
 * const { count } = (await client.get(bytes, '/index.html'))!;
 */
export function counter<Payload>(
  name: string,
  event: EventType<unknown, Payload, unknown>,
  options: CounterOptions<NoInfer<Payload>> = {},
): Unit<{ count: number }> {
  const { by, idleMs, formerly } = options;
  const made = unit(name, { state: () => ({ count: 0 }), idleMs, formerly }).on(event, (payload, ctx) => {
    ctx.state.count += by === undefined ? 1 : numberOf(event, 'by', by, payload);
  });
  return noteOptions(made, `counter "${name}"`, options, { by: true, idleMs: true, formerly: true });
}
