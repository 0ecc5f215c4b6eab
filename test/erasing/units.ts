// People whose key is their address, and who leave it in every kind of place that a cluster has.
import { type Client, defineApp, event, list, topic, unit, workflow } from 'slotmesh';

type Keyed = { key: string };

export const SignUp = event<Keyed>('sign-up', { key: 'key' }).returns<string>();
export const Order = event<Keyed & { buyer: string }>('order-for', { key: 'key' }).returns<string>();
/** Emits itself so many times. */
export const Wander = event<Keyed & { left: number }>('wander', { key: 'key' });
export const Stumble = event<Keyed>('stumble', { key: 'key' });
export const Onboard = event<Keyed>('onboard', { key: 'key' });
const CheckIn = event<Keyed>('check-in', { key: 'key' });
const Identify = event<Keyed>('identify', { key: 'key' }).returns<string>();
const Remind = event<Keyed>('remind', { key: 'key' });
export const SignedUp = topic<string>('signed-up');

export const person = unit('person', { state: () => ({ signUps: 0, addresses: list<string>() }) })
  .on(SignUp, ({ key }, ctx) => {
    ctx.state.signUps++;
    // The list that this replaces goes to the trash.
    ctx.state.addresses = list();
    ctx.state.addresses.push(key);
    ctx.timer('remind', 30 * 86_400_000, Remind, { key });
    ctx.publish(SignedUp, key);
    ctx.reply(key);
  })
  .on(Identify, ({ key }, ctx) => ctx.reply(key))
  .on(Wander, ({ key, left }, ctx) => {
    ctx.state.addresses.push(key);
    ctx.publish(SignedUp, key);
    if (left > 0) ctx.emit(Wander, { key, left: left - 1 });
  })
  .on(Stumble, ({ key }) => {
    throw new Error(`${key} has stumbled`);
  })
  .on(Remind, () => {});

const purchase = unit('purchase')
  .on(Order, ({ buyer }, ctx) => ctx.emit(Identify, { key: buyer }))
  .on(CheckIn, () => {});

/** An erasure that follows its start finds it at a step, at a call or asleep. */
const onboarding = workflow('onboarding', Onboard, async ({ key }, work) => {
  for (let round = 0; round < 5; round++) {
    await Promise.all([work.step('greet', () => key), work.call(CheckIn, { key: `desk ${round}` })]);
  }
  await work.sleep(30 * 86_400_000);
});

export const erasableUnits = [person, purchase, onboarding];

/** Leaves a state, a collection, trash, a timer, publications, kept replies here and in another slot, and a dead letter. */
export async function leaveTraces(client: Client, key: string, order: string, wait = {}): Promise<void> {
  await Promise.all([
    client.request(SignUp, { key }, { ...wait, id: 'first' }),
    client.request(SignUp, { key }, wait),
    client.request(Order, { key: order, buyer: key }, { ...wait, id: 'first' }),
    client.request(Stumble as never, { key } as never, wait).catch(() => {}),
  ]);
}

export default defineApp({ units: erasableUnits, topics: [SignedUp] });
