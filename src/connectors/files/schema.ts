import { type Native, nativeKeyword } from '../../app/json-schema.ts';

/** The part of JSON Schema that says how to read a cell. Validation is left to the event's own schema. */
export interface JsonSchema {
  readonly $ref?: string;
  readonly type?: string | readonly string[];
  readonly nullable?: boolean;
  readonly enum?: readonly unknown[];
  readonly const?: unknown;
  readonly format?: string;
  readonly pattern?: string;
  readonly minLength?: number;
  readonly anyOf?: readonly JsonSchema[];
  readonly oneOf?: readonly JsonSchema[];
  readonly allOf?: readonly JsonSchema[];
  readonly properties?: Readonly<Record<string, JsonSchema>>;
  readonly additionalProperties?: JsonSchema | boolean;
  readonly required?: readonly string[];
  readonly items?: JsonSchema | boolean;
  readonly prefixItems?: readonly JsonSchema[];
  readonly [nativeKeyword]?: Native;
}

/** The shape of an event's input. */
export function shapeOf(root: JsonSchema = {}): Shape {
  return new Shape([root], root);
}

function isDateFormat({ format }: JsonSchema): boolean {
  return format === 'date' || format === 'date-time';
}

/** Whether a BigInt or a date is asked for anywhere in a part of a schema. `ifReferred` is the answer for a `$ref`. */
function mentionsNative(part: unknown, ifReferred: boolean): boolean {
  if (typeof part !== 'object' || part === null) return false;
  if (nativeKeyword in part || isDateFormat(part) || (ifReferred && '$ref' in part)) return true;
  return Object.values(part).some((inner) => mentionsNative(inner, ifReferred));
}

/** What an event's schema says about one value: the payload, or a field or an item in it. */
export class Shape {
  /** The plain schemas, one of which the value fits. */
  readonly forms: readonly JsonSchema[];
  /** JSON Schema's types, the native ones, and `any`. */
  readonly types: ReadonlySet<string>;
  /** The fields that the schema lists, and those of them that every form requires. */
  readonly fields: ReadonlySet<string>;
  readonly required: readonly string[];
  /** Whether there is a BigInt or a date anywhere in the value. */
  readonly hasNatives: boolean;
  /** Whether the only strings that it takes are dates in ISO 8601, and the patterns that those must match. */
  readonly takesIsoText: boolean;
  readonly patterns: readonly RegExp[];
  /** Whether the schema says nothing of the value. */
  readonly #isFree: boolean;
  readonly #root: JsonSchema;
  /** Made when first asked for, since a schema may refer to itself. */
  readonly #inner = new Map<string | number | undefined, Shape>();
  #nativeFields: readonly string[] | 'any' | undefined;

  constructor(schemas: readonly JsonSchema[], root: JsonSchema) {
    const forms = schemas.flatMap((schema) => formsOf(schema, root));
    this.forms = forms;
    this.types = new Set(forms.length > 0 ? forms.flatMap(typesOf) : ['any']);
    this.fields = new Set(forms.flatMap((form) => Object.keys(form.properties ?? {})));
    this.required = [...this.fields].filter((name) => forms.every((form) => form.required?.includes(name)));
    this.hasNatives = mentionsNative(forms, mentionsNative(root, false));
    const textForms = forms.filter((form) => typesOf(form).includes('string'));
    this.takesIsoText = textForms.length > 0 && textForms.every(isDateFormat) && !this.takes('any');
    this.patterns = textForms.flatMap((form) => (form.pattern && patternOf(form)) || []);
    this.#isFree = this.fields.size === 0 && this.types.size === 1 && this.takes('any');
    this.#root = root;
  }

  takes(type: string): boolean {
    return this.types.has(type);
  }

  get takesNumbers(): boolean {
    return this.takes('number') || this.takes('integer');
  }

  get takesDates(): boolean {
    return this.takes('date') || this.takes('date-text');
  }

  /** Whether the event has a schema that gives JSON Schema. */
  get isKnown(): boolean {
    return Object.keys(this.#root).length > 0;
  }

  /** Whether a field that is not listed may reach the handlers. */
  get keepsOtherFields(): boolean {
    return this.fields.size === 0 || this.forms.some((form) => form.additionalProperties);
  }

  /** The only fields in which there can be a BigInt or a date, unless those that are not listed can hold one. */
  get nativeFields(): readonly string[] | undefined {
    this.#nativeFields ??= this.#otherFields.hasNatives
      ? 'any'
      : [...this.fields].filter((name) => this.field(name).hasNatives);
    return this.#nativeFields === 'any' ? undefined : this.#nativeFields;
  }

  get #otherFields(): Shape {
    return this.#within(undefined, (form) => form.additionalProperties);
  }

  field(name: string): Shape {
    if (!this.fields.has(name)) return this.#otherFields;
    return this.#inner.get(name) ?? this.#within(name, (form) => form.properties?.[name]);
  }

  item(index: number): Shape {
    const listed = this.forms.reduce((most, form) => Math.max(most, form.prefixItems?.length ?? 0), 0);
    return this.#within(Math.min(index, listed), (form) => form.prefixItems?.[index] ?? form.items);
  }

  #within(key: string | number | undefined, pick: (form: JsonSchema) => JsonSchema | boolean | undefined): Shape {
    let shape = this.#inner.get(key);
    if (!shape) {
      const schemas = this.forms.map(pick).filter((schema) => typeof schema === 'object');
      shape = this.#isFree ? this : new Shape(schemas, this.#root);
      this.#inner.set(key, shape);
    }
    return shape;
  }
}

export function choicesOf(form: JsonSchema): readonly unknown[] | undefined {
  return form.const === undefined ? form.enum : [form.const];
}

export function typesOf(form: JsonSchema): string[] {
  const type = form.type === 'null' || form.type === 'number' ? form.type : (form[nativeKeyword] ?? form.type);
  if (typeof type === 'string') return [type];
  const typeOf = (value: unknown): string => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);
  return choicesOf(form)?.map(typeOf) ?? ['any'];
}

/** Follows references and spreads unions, until each form has one type at most. */
function formsOf(schema: JsonSchema, root: JsonSchema, followed: readonly string[] = []): JsonSchema[] {
  const { $ref, anyOf, oneOf, allOf, nullable, ...own } = schema;
  const spread = (part: JsonSchema): JsonSchema[] => formsOf(part, root, followed);
  const parts = (allOf ?? []).map(spread);
  for (const union of [anyOf, oneOf]) if (union) parts.push(union.flatMap(spread));
  if ($ref) parts.push(followed.includes($ref) ? [] : formsOf(resolve($ref, root), root, [...followed, $ref]));

  const ownForms: JsonSchema[] = Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : [own];
  const forms = parts.reduce((all, part) => all.flatMap((one) => part.map((other) => both(one, other))), ownForms);
  return nullable ? [...forms, { type: 'null' }] : forms;
}

function both(one: JsonSchema, other: JsonSchema): JsonSchema {
  return {
    ...one,
    ...other,
    properties: { ...one.properties, ...other.properties },
    required: [...(one.required ?? []), ...(other.required ?? [])],
  };
}

/** A reference to anything outside the schema gives no type. */
function resolve(reference: string, root: JsonSchema): JsonSchema {
  const [base, ...steps] = reference.split('/').map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
  const start: unknown = base === '#' ? root : undefined;
  return steps.reduce((at, step) => (at as Record<string, unknown> | undefined)?.[step], start) ?? {};
}

/** JSON Schema drops a pattern's flags, so it is read generously: keeping a cell is the safer mistake. */
export function patternOf({ pattern = '' }: JsonSchema): RegExp | undefined {
  try {
    return new RegExp(pattern, pattern.includes('\\p{') ? 'iu' : 'i');
  } catch {
    return undefined;
  }
}
