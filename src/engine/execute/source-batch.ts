import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Route } from '../../app/app.ts';
import type { Context } from '../../app/context.ts';
import { type AnyEvent, event } from '../../app/event.ts';
import { defaultPolicy } from '../../app/policy.ts';
import { inTime, outputOf, schemaFailure } from '../../app/schema.ts';
import { type UnitDefinition, unit } from '../../app/unit.ts';
import { Reader } from '../../base/reader.ts';
import type { Clock } from '../../base/world.ts';
import { ownEvents } from '../../wire/entry.ts';
import { type Progress, type SourceBatch, type SourceBatchAnswer, sourcesUnit } from '../../wire/source-batch.ts';
import type { Code } from '../code.ts';
import { isPromise } from './turn.ts';

type Ctx = Context<Progress | null, SourceBatchAnswer>;
type Checked = { readonly output: unknown } | { readonly thrown: unknown };

/** All of a batch's rejections travel in one reply. */
const causeLengthMax = 250;

/** The unit that every node has, whatever its app. Its key is a source's name. */
export const sources: UnitDefinition = { ...unit('sources', { state: () => null }), name: sourcesUnit };

/**
 * Takes a source's records into the cluster. They are emitted by the handler that stores the position after them, so
 * both commit or neither does. This is where they enter, so this is where their schema runs.
 */
export function sourceBatchRoute(code: Code, clock: Clock): Route {
  function handler(batch: SourceBatch, ctx: Ctx): void | Promise<void> {
    const route = code.app.routes.get(batch.event);
    if (!route || route.event.isPrivate) return ctx.reply({ outcome: 'unknown-event' });
    if (route.isQuery) return ctx.reply({ outcome: 'query' });
    const isForeign = batch.isScoped && ctx.state && ctx.state.event !== route.event.name;
    if (isForeign || batch.from !== (ctx.state?.version ?? 0)) return ctx.reply({ outcome: 'stale' });
    const records: (Checked | Promise<Checked>)[] = [];
    for (const reader = new Reader(batch.payloads); !reader.done; ) {
      records.push(check(clock, route.event, reader.value()));
    }
    const end = (checked: Checked[]): void => commit(batch, route.event, checked, ctx);
    return records.some(isPromise) ? Promise.all(records).then(end) : end(records as Checked[]);
  }
  const type = { ...event<SourceBatch>('source-batch', { key: 'source' }), name: ownEvents.feed };
  return { event: type, isQuery: false, steps: [{ unit: sources, handler, policy: defaultPolicy }], isLimited: false };
}

function check(clock: Clock, type: AnyEvent, input: unknown): Checked | Promise<Checked> {
  if (!type.schema) return { output: input };
  const passed = (result: StandardSchemaV1.Result<unknown>): Checked => ({ output: outputOf(type, input, result) });
  try {
    const result = type.schema['~standard'].validate(input);
    if (!isPromise(result)) return passed(result);
    return inTime(clock, result)
      .then(passed)
      .catch((thrown) => ({ thrown }));
  } catch (thrown) {
    return { thrown };
  }
}

function commit(batch: SourceBatch, type: AnyEvent, records: readonly Checked[], ctx: Ctx): void {
  const rejections: [number, string][] = [];
  for (const [index, record] of records.entries()) {
    try {
      if ('thrown' in record) throw record.thrown;
      ctx.emit(type as never, record.output);
    } catch (thrown) {
      rejections.push([index, schemaFailure(type.name, thrown, causeLengthMax).message]);
    }
  }
  ctx.state = {
    version: batch.from + 1,
    origin: batch.origin,
    event: type.name,
    position: batch.to,
    accepted: (ctx.state?.accepted ?? 0) + records.length - rejections.length,
    rejected: (ctx.state?.rejected ?? 0) + rejections.length + batch.unreadable,
  };
  ctx.reply({ outcome: 'committed', rejections });
}
