import type { Tracer } from '../base/tracer.ts';

/** A process that does not trace never loads OpenTelemetry for it. */
export async function tracerIf(isOn: boolean | undefined, node?: string): Promise<Tracer | undefined> {
  return isOn ? (await import('./open-telemetry.ts')).openTelemetryTracer(node) : undefined;
}
