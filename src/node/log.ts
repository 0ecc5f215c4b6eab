import pino from 'pino';
import type { Log } from '../base/world.ts';

export const logLevels = ['debug', 'info', 'warn', 'error', 'silent'] as const;
export type LogLevel = (typeof logLevels)[number];

/** One JSON object a line, on stderr. */
export function nodeLog(node: string, level: LogLevel): Log {
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ level, base: { node }, formatters, timestamp: pino.stdTimeFunctions.isoTime }, process.stderr);
}
