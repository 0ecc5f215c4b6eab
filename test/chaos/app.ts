import { defineApp } from 'slotmesh';
import { account, alarm, counter, crate, Echoes, echoes, steps } from '../cluster/programs/app.ts';
import { eventTimeUnits } from '../promises/event-time/units.ts';
import { diaryOf, editionAt } from '../promises/features/diary.ts';
import { featureUnitsAt } from '../promises/features/units.ts';

export const appAt = (version: number, edition = editionAt(version)) => {
  const { diary, Noted } = diaryOf(edition);
  return defineApp({
    units: [account, steps, echoes, alarm, counter, crate, diary, ...featureUnitsAt(version), ...eventTimeUnits],
    topics: [Echoes, Noted],
  });
};
