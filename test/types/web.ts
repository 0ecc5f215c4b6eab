// Checked by tsc and never run. Each `@ts-expect-error` fails the check if its line compiles.
import { event, list, map, topic, unit } from 'slotmesh';
import { connect } from 'slotmesh/web';
import { expectTypeOf } from 'vitest';

const TakeSeat = event<{ room: string }>('take-seat', { key: 'room' }).returns<number>();
const Room = event<{ room: string; open: boolean }>('room', { key: 'room' });
const Messages = topic<{ text: string }>('messages');
const room = unit('room', { state: () => ({ seats: map<number>(), log: list<string>() }) });

const web = await connect<{
  TakeSeat: typeof TakeSeat;
  Room: typeof Room;
  Messages: typeof Messages;
  room: typeof room;
}>('https://a.example.com', { token: async () => 'token' });

expectTypeOf(await web.request('take-seat', { room: 'a' })).toEqualTypeOf<number>();
expectTypeOf(await web.get('room', 'a')).toEqualTypeOf<{ seats: Map<string, number>; log: string[] } | undefined>();
for await (const { value } of web.subscribe('messages')) expectTypeOf(value).toEqualTypeOf<{ text: string }>();
for await (const state of web.watch('room', 1)) expectTypeOf(state?.log).toEqualTypeOf<string[] | undefined>();
await web.send('room', { room: 'a', open: true });
// @ts-expect-error: wrong payload
await web.send('take-seat', { room: 1 });
// @ts-expect-error: wrong payload
await web.onLeave('take-seat', {});
// @ts-expect-error: the app has no such event
await web.send('take-sea', { room: 'a' });
// @ts-expect-error: a topic is no unit
await web.get('messages', 'a');

const named = await connect<{ sit: typeof TakeSeat }>([], { token: '' });
expectTypeOf(await named.request('sit', { room: 'a' })).toEqualTypeOf<number>();

const untyped = await connect([], { token: '' });
expectTypeOf(await untyped.request('anything', 1)).toEqualTypeOf<unknown>();
expectTypeOf(await untyped.get('anything', 1)).toEqualTypeOf<unknown>();
expectTypeOf(await untyped.request(TakeSeat, { room: 'a' })).toEqualTypeOf<number>();
expectTypeOf((await untyped.get(room, 'a'))?.log).toEqualTypeOf<string[] | undefined>();
