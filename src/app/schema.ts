import type { StandardSchemaV1 } from '@standard-schema/spec';
import { type Failure, failureOf, SlotmeshError } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import type { AnyEvent } from './event.ts';
import { shown } from './name.ts';

/** More would make a message too long to read. */
const issuesShown = 3;
/** A sender's later events wait behind an async schema, so it gets less time than a handler. */
export const schemaTimeoutMs = 10_000;

/** The schema's output, or an `INVALID_EVENT` that names the fields at fault and what they held. */
export function outputOf(type: AnyEvent, input: unknown, result: StandardSchemaV1.Result<unknown>): unknown {
  if (!result.issues) return result.value;
  const causes = result.issues.slice(0, issuesShown).map(({ path = [], message }) => {
    if (path.length === 0) return message;
    const fields = path.map((step) => (typeof step === 'object' ? step.key : step));
    const found = fields.reduce((value, field) => (value as Record<PropertyKey, unknown> | undefined)?.[field], input);
    return `"${fields.map(String).join('.')}": ${message}${found === undefined ? '' : ` (found ${shown(found)})`}`;
  });
  const more = result.issues.length - causes.length;
  const text = `event "${type.name}": ${causes.join('; ')}${more > 0 ? `; and ${more} more` : ''}`;
  throw new SlotmeshError('INVALID_EVENT', text);
}

/** An async schema's result, unless it takes too long. */
export function inTime<Result>(clock: Clock, result: Promise<Result>): Promise<Result> {
  let stopTimer = (): void => {};
  return new Promise<Result>((resolve, fail) => {
    stopTimer = clock.after(schemaTimeoutMs, () => fail(new Error('it timed out')));
    result.then(resolve, fail);
  }).finally(stopTimer);
}

/** Why an event is refused, given what was thrown while its schema ran. */
export function schemaFailure(event: string, thrown: unknown, lengthMax: number): Failure {
  const { code, message } = failureOf(thrown, 'INVALID_EVENT');
  const cause = thrown instanceof SlotmeshError ? message : `event "${event}": its schema failed: ${message}`;
  return { code, message: cause.slice(0, lengthMax).toWellFormed() };
}
