import { defineApp } from 'slotmesh';
import { account, alarm, counter, crate, Echoes, echoes, steps } from '../cluster/programs/app.ts';
import { erasableUnits, SignedUp } from '../erasing/units.ts';
import { eventTimeUnits } from '../promises/event-time/units.ts';
import { diaryOf, editionAt } from '../promises/features/diary.ts';
import { featureUnitsAt } from '../promises/features/units.ts';
import { withRatings } from '../promises/indexes/units.ts';
import { pageUnitsOf, Spoken } from '../promises/pages/units.ts';
import { type CallBank, orderUnitsOf } from '../promises/workflows/units.ts';

const callBank: CallBank = async (call) => {
  const response = await fetch(call.order.url, { method: 'POST', body: JSON.stringify({ ...call, pid: process.pid }) });
  return Number(await response.text());
};

export const appAt = (version: number, edition = editionAt(version)) => {
  const { diary, Noted } = diaryOf(edition);
  const app = defineApp({
    units: [
      account,
      steps,
      echoes,
      alarm,
      counter,
      crate,
      diary,
      ...featureUnitsAt(version),
      ...eventTimeUnits,
      ...orderUnitsOf(callBank),
      ...erasableUnits,
      ...pageUnitsOf(),
    ],
    topics: [Echoes, Noted, SignedUp, Spoken],
  });
  return withRatings(app, version);
};
