import { unknownEvent } from '../../app/app.ts';
import { keyOf } from '../../app/event.ts';
import { shown } from '../../app/name.ts';
import { inTime, outputOf, schemaFailure } from '../../app/schema.ts';
import { decode } from '../../base/codec.ts';
import { type Failure, SlotmeshError } from '../../base/errors.ts';
import { slotOf } from '../../base/hash.ts';
import { limits } from '../../base/limits.ts';
import { Writer } from '../../base/writer.ts';
import { allows } from '../../wire/grant.ts';
import type { Attempted } from '../../wire/session.ts';
import { messageLengthMax } from '../execute/failures.ts';
import { isPromise, type TurnParts } from '../execute/turn.ts';

/** An event that its grant allows, ready to be sent. */
export interface Allowed {
  /** Its stored name. */
  readonly event: string;
  readonly slot: number;
  readonly key: string | undefined;
  /** The schema's output, encoded. It is what will run, so no later run of the schema can give it another key. */
  readonly payload: Buffer;
}

const writer = new Writer();

/** Runs the event's schema, and holds the key of its output against the grant. Returns a promise only if the schema did. */
export function check(
  { routing, clock }: TurnParts,
  { event: name, payload: input, rules }: Attempted,
  keylessBy?: string,
): Allowed | Failure | Promise<Allowed | Failure> {
  const refused = (thrown: unknown): Failure => schemaFailure(name, thrown, messageLengthMax);
  const event = routing.app.routes.get(name)?.event;
  if (!event || event.isPrivate) return refused(unknownEvent(routing.app, name));

  const allowed = (output: unknown): Allowed => {
    writer.length = 0;
    const size = writer.value(output, "the schema's output", limits.eventBytes);
    const payload = writer.take().subarray(-size);
    // As its owner will see it.
    const arrived = event.schema ? decode(payload) : input;
    const key = keyOf(event, arrived);
    if (!allows(rules, name, key)) {
      const what = key === undefined ? 'without a key' : `for the key ${shown(key)}`;
      throw new SlotmeshError('FORBIDDEN', `the grant does not allow sending "${name}" ${what}`);
    }
    const target = routing.target(event, arrived);
    const slot = key === undefined && keylessBy !== undefined ? slotOf(keylessBy, routing.slotCount) : target;
    return { event: event.name, slot, key, payload };
  };

  try {
    if (!event.schema) return allowed(input);
    const result = event.schema['~standard'].validate(input);
    if (!isPromise(result)) return allowed(outputOf(event, input, result));
    return inTime(clock, result)
      .then((late) => allowed(outputOf(event, input, late)))
      .catch(refused);
  } catch (thrown) {
    return refused(thrown);
  }
}

/** For an event that has waited. Nothing if a deploy has since given it a key that its grant did not allow. */
export function checkAgain(
  { routing, log }: TurnParts,
  waited: Allowed & Pick<Attempted, 'rules'>,
): Allowed | undefined {
  const { rules, payload } = waited;
  const event = routing.app.routes.get(waited.event)?.event;
  let key: string | undefined;
  try {
    key = event ? keyOf(event, decode(payload)) : waited.key;
  } catch {
    // It becomes a dead letter, which says why.
    return waited;
  }
  if (key === waited.key) return waited;
  if (rules.some((rule) => allows([rule], rule.name, key)))
    return { ...waited, key, slot: key === undefined ? waited.slot : slotOf(key, routing.slotCount) };
  log.warn({ event: waited.event }, "a page's leave is dropped, since a deploy has given it a key outside its grant");
  return undefined;
}
