import { errorCodes } from '../base/errors.ts';
import { limits } from '../base/limits.ts';
import type { AppOutline, EventOutline } from '../wire/calls.ts';

type Json = Record<string, unknown>;

const text = { type: 'string' };
const count = { type: 'integer', minimum: 0 };
const objectOf = (properties: Json): Json => ({ type: 'object', required: Object.keys(properties), properties });
const named = (name: string): Json => ({ $ref: `#/components/schemas/${name}` });
const response = (description: string, schema: Json, type = 'application/json'): Json => ({
  description,
  content: { [type]: { schema } },
});
const parameter = (name: string, place: string, description: string): Json => {
  return { name, in: place, description, required: place === 'path', schema: text };
};
const failure = (description: string): Json => response(description, named('Error'));
const commonFailures = {
  401: failure('The token is missing, wrong or revoked.'),
  default: failure('The call failed. `outcome` tells whether its event was applied.'),
};

const ownSchemas = {
  Error: objectOf({
    code: { enum: errorCodes },
    message: text,
    outcome: { enum: ['applied', 'not-applied', 'unknown'] },
  }),
  BulkSummary: objectOf({
    accepted: count,
    rejected: count,
    errors: { type: 'array', items: objectOf({ line: count, code: text, message: text }) },
  }),
};

/** An OpenAPI 3.1 description of the gateway, with paths for the app's events, states, indexes, workflows and topics. */
export function openApiOf({ events, units, topics }: AppOutline, version: string): Json {
  const pathOf = (kind: string, name: string): string => `/${kind}/${encodeURIComponent(name)}`;
  const paths = [
    ...events.map((event) => [pathOf('events', event.name), { post: eventOperation(event) }]),
    ...units
      .filter(({ hasState }) => hasState)
      .map(({ name }) => [`${pathOf('state', name)}/{key}`, { get: stateOperation(name) }]),
    ...units
      .filter(({ indexes }) => indexes.length > 0)
      .map(({ name, indexes }) => [pathOf('state', name), { get: selectOperation(name, indexes) }]),
    ...units
      .filter(({ isWorkflow }) => isWorkflow)
      .map(({ name }) => [`${pathOf('cancel', name)}/{key}`, { post: cancelOperation(name) }]),
    ...topics.map((name) => [pathOf('topics', name), { get: topicOperation(name) }]),
  ];
  return {
    openapi: '3.1.0',
    info: { title: 'Slotmesh', version },
    security: [{ token: [] }],
    paths: { ...Object.fromEntries(paths), ...nodePaths() },
    components: {
      securitySchemes: { token: { type: 'http', scheme: 'bearer', description: 'Printed by `slotmesh token`.' } },
      schemas: { ...ownSchemas, ...Object.fromEntries(events.flatMap(schemasOf)) },
    },
  };
}

function eventOperation({ name }: EventOutline): Json {
  const schema = named(`event.${identifier(name)}`);
  return {
    operationId: `send-${identifier(name)}`,
    summary: `Send ${name}`,
    tags: ['events'],
    parameters: [
      parameter(
        'Idempotency-Key',
        'header',
        'For 24 h, the same key runs nothing again and gets the same answer, or 422 with another payload.',
      ),
      parameter(
        'Prefer',
        'header',
        '`respond-async` answers once the event is committed. `wait=SECONDS` is the timeout.',
      ),
      parameter('feed', 'query', 'NDJSON only: names the feed, so that windows wait for its next body.'),
    ],
    requestBody: { required: true, content: { 'application/json': { schema }, 'application/x-ndjson': { schema } } },
    responses: {
      200: response("The flow's first reply, or for NDJSON a BulkSummary.", {}),
      202: { description: 'The event is committed.' },
      204: { description: 'The flow ended without a reply.' },
      400: failure('The body is not JSON, or does not fit the event.'),
      413: failure('The body or the event is too large.'),
      422: response('The Idempotency-Key was used with another payload, or some lines of NDJSON were rejected.', {
        anyOf: [named('Error'), { allOf: [named('Error'), named('BulkSummary')] }],
      }),
      ...commonFailures,
    },
  };
}

function stateOperation(name: string): Json {
  return {
    operationId: `get-${identifier(name)}`,
    summary: `Read a key of ${name}`,
    tags: ['state'],
    parameters: [parameter('key', 'path', 'The key.')],
    responses: { 200: response('The committed state.', {}), 404: failure('The key has no state.'), ...commonFailures },
  };
}

function selectOperation(name: string, indexes: readonly string[]): Json {
  const query = (field: string, description: string, schema: Json): Json => {
    return { ...parameter(field, 'query', description), schema };
  };
  const bound = (field: string, meaning: string): Json =>
    parameter(field, 'query', `${meaning} As JSON, with \`{"$date":"2030-01-31T12:00:00Z"}\` for a Date.`);
  const rows = { type: 'array', items: objectOf({ key: text, state: {} }) };
  return {
    operationId: `select-${identifier(name)}`,
    summary: `Find keys of ${name} by an index`,
    tags: ['state'],
    parameters: [
      { ...query('by', 'The index.', { type: 'string', enum: indexes }), required: true },
      bound('eq', 'Only this value, or arrays that start with this one.'),
      bound('gt', 'Only values above this.'),
      bound('gte', 'Only this value and those above.'),
      bound('lt', 'Only values below this.'),
      bound('lte', 'Only this value and those below.'),
      query('desc', 'Highest first.', { type: 'boolean' }),
      query('limit', 'Rows at most. 100 by default.', { type: 'integer', minimum: 1, maximum: limits.selectRows }),
      parameter('after', 'query', 'The cursor of the page before.'),
      query('count', 'Answers with the number of keys instead.', { type: 'boolean' }),
    ],
    responses: {
      200: response('A page, which has a cursor unless it is the last; or the count.', {
        anyOf: [{ ...objectOf({ rows, cursor: text }), required: ['rows'] }, objectOf({ count })],
      }),
      400: failure('A parameter is unknown or bad.'),
      404: failure('The unit has no such index.'),
      ...commonFailures,
    },
  };
}

function cancelOperation(name: string): Json {
  return {
    operationId: `cancel-${identifier(name)}`,
    summary: `Cancel a run of ${name}`,
    tags: ['workflows'],
    parameters: [
      parameter('key', 'path', "The run's key."),
      parameter('Prefer', 'header', '`wait=SECONDS` is the timeout.'),
    ],
    responses: {
      200: response('Whether a run was under way. Its undos follow.', objectOf({ cancelled: { type: 'boolean' } })),
      ...commonFailures,
    },
  };
}

function topicOperation(name: string): Json {
  return {
    operationId: `subscribe-${identifier(name)}`,
    summary: `Follow ${name}`,
    tags: ['topics'],
    parameters: [
      parameter('key', 'query', 'Only what this key published.'),
      parameter('from', 'query', '`now` (the default), `start` or a cursor.'),
      parameter('Last-Event-ID', 'header', 'A cursor. Overrides `from`.'),
    ],
    responses: {
      200: response('Server-sent events whose data is `{ key, value, cursor }`.', text, 'text/event-stream'),
      410: failure("The cursor is older than the topic's retention."),
      ...commonFailures,
    },
  };
}

function nodePaths(): Json {
  const get = (operationId: string, summary: string, responses: Json, more?: Json): Json => {
    return { get: { operationId, summary, tags: ['operations'], responses, ...more } };
  };
  const json = (description: string): Json => response(description, { type: 'object' });
  const open = { security: [] };
  return {
    '/status': get('status', "The cluster's status", { 200: json('As `slotmesh status --json`.'), ...commonFailures }),
    '/metrics': get('metrics', "This node's metrics", {
      200: response("In Prometheus's text format.", text, 'text/plain'),
      ...commonFailures,
    }),
    '/healthz': get('healthz', 'Whether the process answers', { 200: json('It does.') }, open),
    '/readyz': get('readyz', 'Whether the node is in sync', { 200: json('It is.'), 503: failure('Why not.') }, open),
  };
}

/** A schema's own `#` would mean the whole document here, so its definitions become components and its references follow. */
function schemasOf({ name, jsonSchema, keyField }: EventOutline): [string, unknown][] {
  const own = `event.${identifier(name)}`;
  const byKey = keyField === undefined ? {} : objectOf({ [keyField]: { type: ['string', 'number'] } });
  const { $schema: _dialect, $id: _base, $defs = {}, ...root } = jsonSchema ?? byKey;
  const nameOf = (definition: string): string => `${own}.${identifier(definition)}`;
  const move = (reference: string): string => {
    const [, definition, rest] = /^#(?:\/\$defs\/([^/]+))?(\/.*)?$/.exec(reference) ?? [];
    if (!definition && !rest && reference !== '#') return reference;
    const target = definition ? nameOf(definition.replaceAll('~1', '/').replaceAll('~0', '~')) : own;
    return `#/components/schemas/${target}${rest ?? ''}`;
  };
  const moved = (schema: unknown): unknown =>
    JSON.parse(JSON.stringify(schema), (key, value) =>
      key === '$ref' && typeof value === 'string' ? move(value) : value,
    );
  const definitions = Object.entries($defs as Json).map(([key, schema]): [string, unknown] => [
    nameOf(key),
    moved(schema),
  ]);
  return [[own, moved(root)], ...definitions];
}

/** Within the alphabet of components' names, and different for different names. */
function identifier(name: string): string {
  return name.replace(/[^A-Za-z0-9-]/gu, (sign) => `_${sign.codePointAt(0)!.toString(16)}_`);
}
