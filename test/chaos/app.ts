import { defineApp } from 'slotmesh';
import { account, alarm, counter, crate, Echoes, echoes, steps } from '../cluster/programs/app.ts';
import { eventTimeUnits } from '../promises/event-time/units.ts';
import { featureUnitsAt } from '../promises/features/units.ts';

export const appAt = (version: number) =>
  defineApp({
    units: [account, steps, echoes, alarm, counter, crate, ...featureUnitsAt(version), ...eventTimeUnits],
    topics: [Echoes],
  });
