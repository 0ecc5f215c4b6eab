// Both examples as one app, so that one cluster and one failover test both.
import { defineApp } from 'slotmesh';
import visits from '../../examples/visits/app.ts';
import weather from '../../examples/weather/app.ts';

export default defineApp({
  units: [...visits.units.values(), ...weather.units.values()],
  topics: [...visits.topics.values(), ...weather.topics.values()],
});
