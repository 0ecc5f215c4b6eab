// Whose fault an error is. Outages and mistakes in the set-up are listed: whatever else an insert meets is its row's.
import type { DatabaseError } from 'pg';
import { messageOf } from '../../base/errors.ts';
import type { Diagnosis } from '../server-errors.ts';

/**
 * SQLSTATEs that pass with time: the connection, a standby, a stalled transaction, a deadlock, resources, a lock, a
 * shutdown or cancellation, the system, an old snapshot, the configuration file, a foreign server, and damage.
 */
const outage = /^(08|25006|25P0[234]|40|53|55006|55P03|57|58|72|F0|HV|XX00[12])/;

/**
 * SQLSTATEs that no other row would escape: a login, database or schema, a missing privilege or object, an object in the
 * wrong state, a view that takes no inserts, and a sequence that has run out. A syntax error is not among them, for a bad
 * `tsquery` is one.
 */
const setUp = /^(0A|28|3D|3F|42(?!601)|55000|2200H)/;

/** PgBouncer gives every error the SQLSTATE of a protocol violation, so only its words tell these from its outages. */
const poolerRefusal =
  /authentication failed|no such (user|database)|login rejected|SSL required|unsupported startup|statement pooling/i;

export const queryCanceled = '57014';
export const missingPrivilege = '42501';

export function stateOf(error: unknown): string | undefined {
  const { severity, code } = (error ?? {}) as Partial<DatabaseError>;
  return severity === undefined ? undefined : code;
}

/** For an error of the insert itself. */
export function faultOf(error: unknown): 'outage' | 'set-up' | 'row' {
  const state = stateOf(error);
  if (state === undefined) return 'outage';
  // The server's routine is the same in every language. A trigger may raise any SQLSTATE, but class 40 asks for a retry.
  const { routine } = error as DatabaseError;
  if (routine === 'exec_stmt_raise' && !state.startsWith('40')) return 'row';
  // Row security shares its SQLSTATE with a missing privilege.
  if (routine === 'ExecWithCheckOptions') return 'row';
  return outage.test(state) ? 'outage' : setUp.test(state) ? 'set-up' : 'row';
}

/** For an error that no row is to blame for. */
export function diagnose(error: unknown): Diagnosis {
  const [state, message] = [stateOf(error), messageOf(error)];
  if (state === undefined) {
    if (/^SASL: .*password must be/.test(message)) {
      return { kind: 'setting', advice: 'give the password in the URL or in PGPASSWORD' };
    }
    if (/does not support SSL/.test(message)) return { kind: 'suspect', advice: "check the URL's sslmode" };
    return { kind: message.startsWith('SASL:') ? 'suspect' : 'outage' };
  }
  if (state === '08P01' && poolerRefusal.test(message)) return { kind: 'setting' };
  // A database that is closed to connections for some maintenance says 55000.
  const isClosed = state === '55000' && (error as DatabaseError).routine === 'CheckMyDatabase';
  return { kind: outage.test(state) || isClosed ? 'outage' : 'setting' };
}
