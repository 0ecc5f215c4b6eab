import type { StandardJSONSchemaV1, StandardSchemaV1 } from '@standard-schema/spec';
import { SlotmeshError } from '../base/errors.ts';
import type { AnyEvent } from './event.ts';
import { shown } from './name.ts';

/** More would make a message too long to read. */
const issuesShown = 3;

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

/** The JSON Schema of what clients send, where the schema's library can give one. */
export function jsonSchemaOf(type: AnyEvent): Record<string, unknown> | undefined {
  const converter = (type.schema as Partial<StandardJSONSchemaV1> | undefined)?.['~standard']?.jsonSchema;
  try {
    // Without `unrepresentable`, one Date field would cost zod's users the types of all the others.
    return converter?.input({ target: 'draft-2020-12', libraryOptions: { unrepresentable: 'any' } });
  } catch {
    return undefined;
  }
}
