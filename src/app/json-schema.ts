// What an event's schema says about its input, for OpenAPI and for the readers of files.
import type { StandardJSONSchemaV1 } from '@standard-schema/spec';
import { toStandardJsonSchema } from '@valibot/to-json-schema';
import type { AnyEvent } from './event.ts';

/** Our keyword for what JSON Schema has no type for. */
export const nativeKeyword = 'x-native';

/** A field that takes a BigInt, a Date, or text which its schema hands to `new Date`. */
export type Native = 'bigint' | 'date' | 'date-text';

type Keywords = Record<string, unknown>;

/** The JSON Schema of what clients send, where the schema's library can give one. */
export function jsonSchemaOf({ schema }: AnyEvent): Keywords | undefined {
  const standard = (schema as Partial<StandardJSONSchemaV1> | undefined)?.['~standard'];
  const isValibot = standard?.vendor === 'valibot';
  try {
    // Valibot keeps its converter in a package of its own.
    const converter = standard?.jsonSchema ?? (isValibot ? valibotConverter(schema) : undefined);
    // Unless it is told to go on, either library gives up the types of all fields for one Date.
    const libraryOptions = isValibot
      ? { errorMode: 'ignore', overrideSchema: markValibot }
      : { unrepresentable: 'any', override: markZod };
    return converter?.input({ target: 'draft-2020-12', libraryOptions });
  } catch {
    return undefined;
  }
}

interface ZodType {
  readonly _zod: { readonly def: { type: string; coerce?: boolean; in?: ZodType; out?: ZodType; transform?: unknown } };
}

function markZod({ zodSchema, jsonSchema }: { zodSchema: ZodType; jsonSchema: Keywords }): void {
  const { def } = zodSchema._zod;
  const [from, to] = [def.in?._zod.def, def.out?._zod.def];
  if (def.type === 'bigint') jsonSchema[nativeKeyword] = 'bigint';
  else if (def.type === 'date') jsonSchema[nativeKeyword] = def.coerce ? 'date-text' : 'date';
  else if (from?.type === 'string' && to?.type === 'date' && !def.transform) jsonSchema[nativeKeyword] = 'date-text';
  else if (from?.type === 'transform') {
    // `z.preprocess` is described by what follows its function, but the function expects the file's own text.
    delete jsonSchema[nativeKeyword];
    const unmarked = JSON.stringify(jsonSchema, (key, value) => (key === nativeKeyword ? undefined : value));
    Object.assign(jsonSchema, JSON.parse(unmarked));
  }
}

interface ValibotType {
  readonly type: string;
  readonly kind: string;
  readonly pipe?: readonly ValibotType[];
  readonly wrapped?: ValibotType;
  readonly entries?: Readonly<Record<string, ValibotType>>;
}

function valibotConverter(schema: unknown): StandardJSONSchemaV1.Converter {
  return toStandardJsonSchema(schema as Parameters<typeof toStandardJsonSchema>[0])['~standard'].jsonSchema;
}

function markValibot({ valibotSchema, jsonSchema }: { valibotSchema: ValibotType; jsonSchema: Keywords }): Keywords {
  const { type, entries = {} } = valibotSchema;
  if (type === 'bigint' || type === 'date') jsonSchema[nativeKeyword] = type;
  if (type === 'loose_object') jsonSchema.additionalProperties = {};
  // JSON cannot hold it.
  if (typeof jsonSchema.default === 'bigint') delete jsonSchema.default;
  // The converter does not show a pipe past its first transformation, so those are found from the object.
  for (const [name, field] of Object.entries(entries)) {
    const keywords = (jsonSchema.properties as Record<string, Keywords> | undefined)?.[name];
    if (keywords && makesDate(field)) keywords[nativeKeyword] = 'date-text';
  }
  return jsonSchema;
}

function makesDate({ pipe, wrapped }: ValibotType): boolean {
  const first = pipe?.find(({ kind, type }) => kind === 'transformation' && type !== 'trim');
  return first ? first.type === 'to_date' : wrapped !== undefined && makesDate(wrapped);
}
