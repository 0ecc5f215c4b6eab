const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const none = '–';

export const count = (value: number | undefined): string => (value === undefined ? none : whole.format(value));
export const compact = (value: number | undefined): string => (value === undefined ? none : short.format(value));
export const percent = (part: number | undefined): string => (part === undefined ? none : `${count(100 * part)}%`);
export const duration = (ms: number | undefined): string =>
  ms === undefined ? none : ms < 1000 ? `${compact(ms)} ms` : `${compact(ms / 1000)} s`;
export const time = (wallMs: number): string => clock.format(wallMs);
