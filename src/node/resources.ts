import { freemem } from 'node:os';
import type { Resources } from '../directory/records.ts';

/** Load is averaged over at least this long, so that two questions close together get one answer. */
const loadSpanMs = 1000;

/** Gives this process's figures for the directory. Load is measured from one question to the next. */
export function resourceMeter(declared: Pick<Resources, 'labels' | 'services'>): () => Resources {
  let since = { ms: performance.now(), cpu: process.cpuUsage() };
  let load: number | undefined;
  return () => {
    const spanMs = performance.now() - since.ms;
    if (load === undefined || spanMs >= loadSpanMs) {
      const { user, system } = process.cpuUsage(since.cpu);
      load = Math.round((user + system) / spanMs) / 1000;
      since = { ms: performance.now(), cpu: process.cpuUsage() };
    }
    return { ...declared, load, freeMemoryBytes: freemem() };
  };
}
