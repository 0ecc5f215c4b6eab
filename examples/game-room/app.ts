// Players race to claim the cells of a board. A room is one key, so of two claims on a cell exactly one is first.
import { defineApp, event, map, unit } from 'slotmesh';
import { z } from 'zod';

const name = z.string().min(1).max(40);

export const Claim = event('claim', {
  key: 'room',
  schema: z.object({ room: name, player: name, cell: z.int().min(0).max(63) }),
}).returns<{ won: boolean }>();

export const room = unit('room', {
  state: () => ({ owners: map<string>(), scores: map<number>() }),
  idleMs: 60 * 60_000,
}).on(Claim, ({ player, cell }, { state: { owners, scores }, reply }) => {
  if (owners.has(cell)) return reply({ won: false });
  owners.set(cell, player);
  scores.set(player, (scores.get(player) ?? 0) + 1);
  reply({ won: true });
});

export default defineApp({ units: [room] });
