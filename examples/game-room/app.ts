// Players race to claim the cells of a board. A room is one key, so of two claims on a cell exactly one is first.
// Who a player is comes from `ctx.subject`, which is in the page's grant, and never from a payload.
import { defineApp, event, map, unit } from 'slotmesh';
import { z } from 'zod';

const cells = 64;
/** A page chooses its tab's id, so it could otherwise join without end. */
const tabsMax = 16;
const betweenRoundsMs = 5000;
const emptyRoomMs = 60 * 60_000;

export const roomName = z.string().regex(/^[\w-]{1,40}$/);
const inRoom = z.object({ room: roomName });
const fromTab = inRoom.extend({ tab: z.string().max(40) });
const name = z.string().trim().min(1).max(24);
const cell = z.int().nonnegative().lt(cells);

export const Join = event('join', { key: 'room', schema: fromTab });
export const Leave = event('leave', { key: 'room', schema: fromTab });
export const Rename = event('rename', { key: 'room', schema: inRoom.extend({ name }) });
/** The reply is the subject whose cell it is now. Only a player who has joined can take it. */
export const Claim = event('claim', { key: 'room', schema: inRoom.extend({ cell }) }).returns<string>();
// No grant lists these two, so no page can send them.
const NewRound = event<{ room: string }>('new-round', { key: 'room' });
const Forget = event<{ room: string }>('forget', { key: 'room' });

export interface Player {
  name: string;
  seat: number;
  /** A player is here while any tab is. A reloaded page joins before the old one's leave comes. */
  tabs: string[];
}

export const room = unit('room', { state: () => ({ players: map<Player>(), owners: map<string>() }) })
  .on(Join, ({ tab }, { state: { players }, subject, cancel }) => {
    if (subject === undefined) return;
    const player = players.get(subject) ?? { name: `Player ${players.size + 1}`, seat: players.size, tabs: [] };
    players.set(subject, { ...player, tabs: [...player.tabs, tab].slice(-tabsMax) });
    cancel('forget');
  })
  .on(Leave, ({ room, tab }, { state: { players }, subject, timer }) => {
    const player = subject && players.get(subject);
    if (player) player.tabs = player.tabs.filter((other) => other !== tab);
    if ([...players.values()].every(({ tabs }) => tabs.length === 0)) timer('forget', emptyRoomMs, Forget, { room });
  })
  .on(Rename, ({ name }, { state: { players }, subject }) => {
    const player = subject && players.get(subject);
    if (player) player.name = name;
  })
  .on(Claim, ({ room, cell }, { state: { players, owners }, subject, reply, timer }) => {
    if (subject && players.has(subject) && !owners.has(cell)) {
      owners.set(cell, subject);
      if (owners.size === cells) timer('round', betweenRoundsMs, NewRound, { room });
    }
    reply(owners.get(cell) ?? '');
  })
  .on(NewRound, (_, { state }) => state.owners.clear())
  .on(Forget, (_, { clear }) => clear());

export default defineApp({ units: [room] });
