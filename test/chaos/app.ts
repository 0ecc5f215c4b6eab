import { defineApp } from 'slotmesh';
import { account, alarm, counter, crate, Echoes, echoes, steps } from '../cluster/programs/app.ts';
import { featureUnitsAt } from '../promises/features/units.ts';

export const appAt = (version: number) =>
  defineApp({ units: [account, steps, echoes, alarm, counter, crate, ...featureUnitsAt(version)], topics: [Echoes] });
