import { defineApp, event, map, topic, unit } from 'slotmesh';

export const Say = event<{ key: string; text: string }>('say', { key: 'key' });
export const Seat = event<{ key: string; count: number }>('seat', { key: 'key' });
const Said = topic<string>('said');

const room = unit('room', { state: () => ({ seats: map<number>() }) })
  .on(Say, ({ text }, ctx) => ctx.publish(Said, text))
  .on(Seat, ({ count }, { state: { seats } }) => {
    for (let left = count; left > 0; left--) seats.set(`seat-${seats.size}`, left);
  });

export default defineApp({ units: [room], topics: [Said] });
