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
}

/** What an event's schema says about its fields. A field's forms are the plain schemas, one of which it fits. */
export interface EventShape {
  readonly fields: ReadonlyMap<string, readonly JsonSchema[]>;
  readonly otherFields: readonly JsonSchema[];
  readonly required: readonly string[];
  readonly takesArrays: boolean;
}

export function shapeOf(root: JsonSchema = {}): EventShape {
  const forms = formsOf(root, root);
  const fields = new Map<string, JsonSchema[]>();
  for (const [name, field] of forms.flatMap((form) => Object.entries(form.properties ?? {}))) {
    fields.set(name, [...(fields.get(name) ?? []), ...formsOf(field, root)]);
  }
  return {
    fields,
    otherFields: forms.flatMap(({ additionalProperties: other }) =>
      typeof other === 'object' ? formsOf(other, root) : [],
    ),
    required: [...fields.keys()].filter((name) => forms.every((form) => form.required?.includes(name))),
    takesArrays: forms.some((form) => form.type === 'array'),
  };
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
