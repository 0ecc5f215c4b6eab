import { SlotmeshError } from '../base/errors.ts';
import type { Command, Request } from '../topology/change.ts';

const typeByField = { kind: 'string', id: 'string', node: 'string', key: 'string', capacity: 'number' };

/** What a node asks for itself, and nobody in its name. */
const ownKinds: readonly unknown[] = ['arrange', 'leaving', 'disk'] satisfies Request['kind'][];

/** A caller's command, with fields of the right types. The keeper trusts those, and checks only their values. */
export function checkCommand(command: unknown): Command {
  const fields: Record<string, unknown> = Object(command);
  if (fields.kind === undefined || ownKinds.includes(fields.kind)) {
    throw new SlotmeshError('BAD_INPUT', 'a command needs a "kind", such as "capacity" or "leave"');
  }
  for (const [field, type] of Object.entries(typeByField)) {
    if (fields[field] === undefined || typeof fields[field] === type) continue;
    throw new SlotmeshError('BAD_INPUT', `a command's "${field}" must be a ${type}`);
  }
  if (fields.kind === 'revoke-subject' && !(typeof fields.subjectId === 'string' && Number.isFinite(fields.atMs))) {
    throw new SlotmeshError('BAD_INPUT', 'a subject is revoked by admin.revokeSubject');
  }
  return command as Command;
}
