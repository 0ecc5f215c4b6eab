import { defineApp } from 'slotmesh';
import { account, alarm, counter, Echoes, echoes, steps } from '../cluster/programs/app.ts';
import { featureUnitsAt } from '../promises/features/units.ts';

export const appAt = (version: number) =>
  defineApp({ units: [account, steps, echoes, alarm, counter, ...featureUnitsAt(version)], topics: [Echoes] });
