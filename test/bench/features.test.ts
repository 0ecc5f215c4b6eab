import { expect, test } from 'vitest';
import app, { adds } from '../../bench/apps/features.ts';
import { cases } from '../../bench/features/cases/index.ts';
import { namesOf } from '../../bench/harness/flags.ts';
import { defaultInterfaces } from '../../bench/interfaces/index.ts';

test.each(cases)('$name has an event and a unit in the app, and a default interface that fits it', ({ name, fits }) => {
  expect(adds[name]?.name).toBe(name);
  expect(app.units.has(name)).toBe(true);
  expect(namesOf(defaultInterfaces.filter(fits))).not.toEqual([]);
});
