const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'medium', hourCycle: 'h23' });
const none = '–';
const longUnits = Object.entries({ days: 86_400_000, h: 3_600_000, min: 60_000 });

export const count = (value: number | undefined): string => (value === undefined ? none : whole.format(value));
export const counted = (value: number, noun: string): string => `${count(value)} ${noun}${value === 1 ? '' : 's'}`;
export const compact = (value: number | undefined): string => (value === undefined ? none : short.format(value));
export const percent = (part: number | undefined): string => (part === undefined ? none : `${count(100 * part)}%`);
export const duration = (ms: number | undefined): string =>
  ms === undefined ? none : ms < 1000 ? `${compact(ms)} ms` : `${compact(ms / 1000)} s`;
/** In the largest unit of which there are two, for what may last for days. */
export function age(ms: number | undefined): string {
  const unit = ms === undefined ? undefined : longUnits.find(([, unitMs]) => ms >= 2 * unitMs);
  return unit ? `${count(ms! / unit[1])} ${unit[0]}` : duration(ms);
}
/** A timer may be due, and a feed may stand, at a time that no calendar has. */
export const dateAndTime = (wallMs: number): string =>
  Number.isNaN(new Date(wallMs).getTime()) ? none : calendar.format(wallMs);
export const time = (wallMs: number): string => clock.format(wallMs);
