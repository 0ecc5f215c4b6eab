export interface Person {
  readonly kind: 'person';
  readonly id: number;
  readonly name: string;
  readonly email: string;
  readonly creditCard: string;
  readonly city: string;
  readonly state: string;
  readonly time: number;
  readonly extra: string;
}

export interface Auction {
  readonly kind: 'auction';
  readonly id: number;
  readonly itemName: string;
  readonly description: string;
  readonly initialBid: number;
  readonly reserve: number;
  readonly seller: number;
  readonly category: number;
  readonly time: number;
  readonly expires: number;
  readonly extra: string;
}

export interface Bid {
  readonly kind: 'bid';
  readonly auction: number;
  readonly bidder: number;
  /** In cents. */
  readonly price: number;
  readonly time: number;
  readonly extra: string;
}

export type Item = Person | Auction | Bid;

/** Of every 50 events, one is a person, three are auctions and the rest are bids. */
const [round, auctionsPerRound] = [50, 3];
/** Event time, however fast the events are sent. */
const eventsPerMs = 10;
/** In the past, since a live window refuses times that are far ahead. */
const startMs = Date.UTC(2020, 0, 1);
/** Bids go to this many of the newest auctions. Each time that as many have opened, another becomes the hot one. */
const openAuctions = 100;
const activePersons = 1000;
/** Twice the time in which those auctions open, so that some bids come too late. */
const auctionMaxMs = Math.round((2 * openAuctions * round) / auctionsPerRound / eventsPerMs);

const states = ['AZ', 'CA', 'ID', 'OR', 'WA', 'WY'];
const cities = ['Bend', 'Boise', 'Cheyenne', 'Fresno', 'Kent', 'Phoenix'];

/**
 * The same events for the same seed, in time order. Each comes after the person and the auction that it names.
 * Padding brings persons, auctions and bids to about 200, 500 and 100 bytes.
 */
export function* generate(count: number, seed: number): Generator<Item> {
  let state = seed >>> 0;
  // A linear congruential generator, of which only the good high bits are used.
  const below = (bound: number): number => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
  const texts = (length: number): (() => string) => {
    const pool = Array.from({ length: 256 }, () =>
      String.fromCharCode(...Array.from({ length }, () => 97 + below(26))),
    );
    return () => pool[below(pool.length)]!;
  };
  const [word, bidExtra, paragraph, auctionExtra] = [texts(12), texts(68), texts(100), texts(330)];
  const price = (): number => Math.round(100 * 10 ** (below(6_000_000) / 1_000_000));
  const recent = (made: number, among: number): number => made - 1 - below(Math.min(made, among));
  let [persons, auctions] = [0, 0];

  for (let index = 0; index < count; index++) {
    const time = startMs + Math.floor(index / eventsPerMs);
    if (index % round === 0) {
      const name = word();
      const [email, creditCard] = [`${name}@example.com`, String(1e15 + below(1e9))];
      const [city, home] = [cities[below(cities.length)]!, states[below(states.length)]!];
      yield { kind: 'person', id: persons++, name, email, creditCard, city, state: home, time, extra: paragraph() };
    } else if (index % round <= auctionsPerRound) {
      const initialBid = price();
      yield {
        kind: 'auction',
        id: auctions++,
        itemName: word(),
        description: paragraph(),
        initialBid,
        reserve: initialBid + price(),
        seller: recent(persons, activePersons),
        category: 10 + below(5),
        time,
        expires: time + 1 + below(auctionMaxMs),
        extra: auctionExtra(),
      };
    } else {
      const hot = auctions - 1 - ((auctions - 1) % openAuctions);
      const auction = below(2) === 0 ? hot : recent(auctions, openAuctions);
      yield { kind: 'bid', auction, bidder: recent(persons, activePersons), price: price(), time, extra: bidExtra() };
    }
  }
}
