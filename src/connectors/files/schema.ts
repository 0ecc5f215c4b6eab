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
  return new Shape([root], root, mentionsNative(root));
}

function mentionsNative(part: unknown): boolean {
  return (
    typeof part === 'object' && part !== null && (nativeKeyword in part || Object.values(part).some(mentionsNative))
  );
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
  /** Whether there is a BigInt or a date anywhere in the event. */
  readonly hasNatives: boolean;
  /** Whether the schema says nothing of the value. */
  readonly isFree: boolean;
  readonly #root: JsonSchema;
  /** Made when first asked for, since a schema may refer to itself. */
  readonly #inner = new Map<string | number | undefined, Shape>();

  constructor(schemas: readonly JsonSchema[], root: JsonSchema, hasNatives: boolean) {
    const forms = schemas.flatMap((schema) => formsOf(schema, root));
    this.forms = forms;
    this.types = new Set(forms.length > 0 ? forms.flatMap(typesOf) : ['any']);
    this.fields = new Set(forms.flatMap((form) => Object.keys(form.properties ?? {})));
    this.required = [...this.fields].filter((name) => forms.every((form) => form.required?.includes(name)));
    this.hasNatives = hasNatives;
    this.isFree = this.fields.size === 0 && this.types.size === 1 && this.takes('any');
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

  field(name: string): Shape {
    if (!this.fields.has(name)) return this.#within(undefined, (form) => form.additionalProperties);
    return this.#within(name, (form) => form.properties?.[name]);
  }

  item(index: number): Shape {
    const listed = this.forms.reduce((most, form) => Math.max(most, form.prefixItems?.length ?? 0), 0);
    return this.#within(Math.min(index, listed), (form) => form.prefixItems?.[index] ?? form.items);
  }

  #within(key: string | number | undefined, pick: (form: JsonSchema) => JsonSchema | boolean | undefined): Shape {
    let shape = this.#inner.get(key);
    if (!shape) {
      const schemas = this.forms.map(pick).filter((schema) => typeof schema === 'object');
      shape = this.isFree ? this : new Shape(schemas, this.#root, this.hasNatives);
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
