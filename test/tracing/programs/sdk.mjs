// An SDK as a user would hand it to a node. It prints each span.
import { writeSync } from 'node:fs';
import { trace } from '@opentelemetry/api';
import { BasicTracerProvider } from '@opentelemetry/sdk-trace-base';

const printer = {
  onStart() {},
  onEnd: (span) => writeSync(2, `span "${span.name}" in ${span.spanContext().traceId}\n`),
};
trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [printer] }));
writeSync(2, 'the SDK has started\n');
