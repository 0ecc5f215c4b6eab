import type { StandardSchemaV1 } from '@standard-schema/spec';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import { checkFormerly, checkName, shown } from './name.ts';
import { noteOptions } from './options.ts';
import type { FormerlyOption, Renamable } from './renames.ts';

/** A key as users give it. `42` is the key `'42'`. */
export type Key = string | number;

type FieldOf<Payload, Value> = {
  [Field in keyof Payload & string]-?: Payload[Field] extends Value ? Field : never;
}[keyof Payload & string];

/** A field's name, or a function of the payload. */
export type Picker<Payload, Value> = FieldOf<Payload, Value> | ((payload: Payload) => Value);

export interface EventOptions<Payload> extends FormerlyOption {
  /** Events with the same key meet the same state, in order. Without it they are spread over the cluster. */
  readonly key?: Picker<Payload, Key>;
  /** When the event happened, in epoch milliseconds or as a Date. Without it, when it is handled. */
  readonly time?: Picker<Payload, number | Date>;
}

type AnyPicker = string | ((payload: never) => unknown);

/** A kind of event. Clients send its `Input`, handlers see its `Output`, and its flow answers with `Reply`. */
export interface EventType<Input = unknown, Output = Input, Reply = never> extends Renamable {
  readonly key: AnyPicker | undefined;
  readonly time: AnyPicker | undefined;
  readonly schema: StandardSchemaV1 | undefined;
  /** Whether `returns` was called. */
  readonly hasReply: boolean;
  /** A built-in unit's own, and so left out wherever an app's events are listed. */
  readonly isPrivate?: boolean;
  /**
   * Declares the type of the reply.
   *
   * @example
   * const Count = event<{ word: string }>('count', { key: 'word' }).returns<number>();
   */
  returns<Value>(): EventType<Input, Output, Value>;
  /** Carries the types. Never set. */
  readonly '~types'?: { readonly input: Input; readonly output: Output; readonly reply: Reply };
}

export type AnyEvent = EventType<unknown, unknown, unknown>;

/**
 * Declares a kind of event, typed by a schema or by hand.
 *
 * @example
 * const Word = event<{ word: string }>('word', { key: 'word' });
 * const Order = event('order', { key: 'user', schema: z.object({ user: z.string(), qty: z.number() }) });
 */
export function event<Schema extends StandardSchemaV1>(
  name: string,
  options: EventOptions<StandardSchemaV1.InferOutput<Schema>> & { readonly schema: Schema },
): EventType<StandardSchemaV1.InferInput<Schema>, StandardSchemaV1.InferOutput<Schema>>;
export function event<Payload>(
  name: string,
  options?: EventOptions<Payload> & { readonly schema?: StandardSchemaV1<unknown, Payload> },
): EventType<Payload>;
export function event(
  name: string,
  options: EventOptions<never> & { readonly schema?: StandardSchemaV1 } = {},
): AnyEvent {
  const { key, time, schema, formerly } = options;
  checkName("an event's name", name);
  checkFormerly(`event "${name}"`, name, formerly);
  for (const [option, picker] of Object.entries({ key, time })) {
    if (picker === undefined || typeof picker === 'string' || typeof picker === 'function') continue;
    throw new SlotmeshError('BAD_APP', `event "${name}": ${option} must be a field's name or a function`);
  }
  if (schema !== undefined && typeof schema?.['~standard']?.validate !== 'function') {
    throw new SlotmeshError('BAD_APP', `event "${name}": schema must be a Standard Schema, such as zod's`);
  }
  const type: EventType = {
    name,
    formerly,
    key,
    time,
    schema,
    hasReply: false,
    returns: () => Object.assign(type, { hasReply: true }),
  };
  return noteOptions(type, `event "${name}"`, options, { key: true, time: true, schema: true, formerly: true });
}

/** The payload's key, or `undefined` for a keyless event. */
export function keyOf(type: Pick<AnyEvent, 'name' | 'key'>, payload: unknown): string | undefined {
  if (type.key === undefined) return undefined;
  const key = pick(type.name, type.key, payload);
  return typeof key === 'string' && key.length <= surelyShort && key.isWellFormed()
    ? key
    : toKey(key, `event "${type.name}": its key${fieldNote(type.key)}`);
}

/** No character takes more than three bytes of UTF-8 per unit of `length`. */
const surelyShort = Math.floor(limits.keyBytes / 3);

export function toKey(key: unknown, what = 'a key'): string {
  if (typeof key === 'number' && Number.isFinite(key)) return String(key);
  if (typeof key !== 'string' || !key.isWellFormed()) {
    throw new SlotmeshError('INVALID_EVENT', `${what} must be a string or a finite number, found ${shown(key)}`);
  }
  if (key.length > surelyShort && Buffer.byteLength(key) > limits.keyBytes) {
    throw new SlotmeshError('TOO_LARGE', `${what} is longer than the limit of ${limits.keyBytes} bytes`);
  }
  return key;
}

/** The range of a Date. Far beyond it, adding a millisecond changes nothing. */
const dateMaxMs = 8.64e15;

/** The payload's time in epoch milliseconds, or `undefined` for an event that names none. */
export function timeOf(type: AnyEvent, payload: unknown): number | undefined {
  if (type.time === undefined) return undefined;
  const time = pick(type.name, type.time, payload);
  const ms = time instanceof Date ? time.getTime() : time;
  if (typeof ms === 'number' && Math.abs(ms) <= dateMaxMs) return ms;
  throw new SlotmeshError(
    'INVALID_EVENT',
    `event "${type.name}": its time${fieldNote(type.time)} must be epoch milliseconds or a Date, found ${shown(time)}`,
  );
}

/** The number that a built-in unit's option picks from a payload. A NaN would spoil its state for good. */
export function numberOf(type: AnyEvent, option: string, picker: AnyPicker, payload: unknown): number {
  const number = pick(type.name, picker, payload);
  if (typeof number === 'number' && Number.isFinite(number)) return number;
  throw new TypeError(`${option}${fieldNote(picker)} must be a finite number, found ${shown(number)}`);
}

export function pick(name: string, picker: AnyPicker, payload: unknown): unknown {
  if (typeof picker === 'string') return (payload as Record<string, unknown> | null | undefined)?.[picker];
  try {
    return picker(payload as never);
  } catch (error) {
    throw new SlotmeshError('INVALID_EVENT', `event "${name}": reading its payload failed: ${messageOf(error)}`);
  }
}

function fieldNote(picker: AnyPicker): string {
  return typeof picker === 'string' ? ` "${picker}"` : '';
}
