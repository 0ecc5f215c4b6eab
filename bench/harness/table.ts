import { availableParallelism, cpus } from 'node:os';
import Table from 'cli-table3';

/** What figures are printed under. */
export const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, Node ${process.versions.node}`;

/** In full, since 1,240 ms reads better than 1.24K. */
export const plainFigure = new Intl.NumberFormat('en', { maximumSignificantDigits: 3 });
export const compactFigure = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export function table(head: string[], rows: (string | number)[][]): string {
  const drawn = new Table({ head, style: { head: [], border: [], compact: true } });
  drawn.push(...rows);
  return drawn.toString();
}
