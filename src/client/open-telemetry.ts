// The only file that imports OpenTelemetry. It is loaded when tracing is switched on, and not before.
import {
  context,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  trace,
} from '@opentelemetry/api';
import { messageOf } from '../base/errors.ts';
import type { Tracer } from '../base/tracer.ts';

/** Makes its spans with whatever SDK the process has registered, now or later. */
export function openTelemetryTracer(node?: string): Tracer {
  const tracer = trace.getTracer('slotmesh');
  return {
    current: () => traceparentFor(trace.getActiveSpan()),

    handle({ event, id, key, units, slot, hop, attempt, parent }, run) {
      const attributes = {
        'messaging.system': 'slotmesh',
        'messaging.operation.type': 'process',
        'messaging.destination.name': event,
        'messaging.message.id': id,
        'slotmesh.node': node,
        'slotmesh.key': key,
        'slotmesh.units': [...units],
        'slotmesh.slot': slot,
        'slotmesh.hop': hop,
        'slotmesh.attempt': attempt,
      };
      // Never the active context: a batch runs in that of whichever caller happened to wake it.
      const caller = parent === undefined ? ROOT_CONTEXT : contextOf(parent);
      const span = tracer.startSpan(`process ${event}`, { kind: SpanKind.CONSUMER, attributes }, caller);
      try {
        const promise = context.with(trace.setSpan(caller, span), run, undefined, traceparentFor(span));
        if (!promise) span.end();
        promise?.then(
          () => span.end(),
          (thrown: unknown) => endInFailure(span, thrown),
        );
        return promise;
      } catch (thrown) {
        endInFailure(span, thrown);
        throw thrown;
      }
    },
  };
}

function endInFailure(span: Span, thrown: unknown): void {
  const message = messageOf(thrown);
  span.recordException(thrown instanceof Error ? thrown : message);
  span.setStatus({ code: SpanStatusCode.ERROR, message });
  span.end();
}

function traceparentFor(span: Span | undefined): string | undefined {
  const ids = span?.spanContext();
  if (!ids || !isSpanContextValid(ids)) return undefined;
  return `00-${ids.traceId}-${ids.spanId}-${ids.traceFlags.toString(16).padStart(2, '0')}`;
}

function contextOf(traceparent: string): typeof ROOT_CONTEXT {
  const [, traceId = '', spanId = '', flags = ''] = traceparent.split('-');
  return trace.setSpanContext(ROOT_CONTEXT, {
    traceId,
    spanId,
    traceFlags: Number.parseInt(flags, 16),
    isRemote: true,
  });
}
