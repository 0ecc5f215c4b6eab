/*
 * Leases and fencing for one slot. A owns it and B is its other in-sync copy. A keeper declares A down, though A may
 * only be slow, and another keeper may take over at any point. Any step may wait for any length of time.
 *
 * Clocks run at one rate here: the margin for drift is checked in src/leases/periods.ts and by the simulator.
 *
 * Claim: whoever answers a read, or takes a write, has every write that was acknowledged.
 */
#define LEASE 2
#define END 6

#define NO_FENCE 1
#define ACKNOWLEDGE_ALONE 2
#define READ_WITHOUT_LEASE 3
#define LEASE_FROM_ARRIVAL 4
#define GRANT_FULL_LENGTH 5
#define SUCCESSOR_DOES_NOT_WAIT 6
#define GRANT_WHILE_EVICTING 7

/* Topologies, in the order in which they can be agreed. */
#define A_OWNS 0
#define QUIET 1
#define LIFTED 2
#define A_EXPELLED 3

byte fault, time, holder, agreed;

/* The renewal on its way, and then the grant. */
mtype = { none, asked, granted };
mtype renewal = none;
byte sent, length;

/* Sets of writes, as bits. */
byte acknowledged, record, copyAtB;
bool isCopied;
byte topologyAtB;

#define HAS_ALL(state) ((acknowledged & ~(state)) == 0)

proctype clock() {
  do :: d_step { time < END -> time++ } od
}

proctype keeper(byte self) {
  byte confirmed, quietEnds;
  bool isEvicting, hasSeenDown;

  d_step {
    holder = self; confirmed = time; hasSeenDown = agreed >= QUIET;
    quietEnds = (fault == SUCCESSOR_DOES_NOT_WAIT -> time : time + LEASE)
  }
  do
  :: d_step { holder == self -> confirmed = time }
  /* It does not look at `holder`: a keeper that has been replaced may not know. */
  :: d_step { renewal == asked && !hasSeenDown && (!isEvicting || fault == GRANT_WHILE_EVICTING) &&
       time < confirmed + LEASE ->
       renewal = granted;
       length = (fault == GRANT_FULL_LENGTH -> LEASE : confirmed + LEASE - time);
       quietEnds = (isEvicting -> quietEnds : time + length) }
  :: d_step { !isEvicting -> isEvicting = true }
  :: d_step { isEvicting && holder == self && agreed == A_OWNS -> agreed = QUIET; hasSeenDown = true }
  :: d_step { holder == self && agreed == QUIET && time >= quietEnds -> agreed = LIFTED }
  od
}

/* It never learns that it was declared down, which is the worst case. */
proctype a() {
  byte until, state;
  do
  :: d_step { renewal == none -> renewal = asked; sent = time }
  :: d_step { renewal == granted ->
       until = (fault == LEASE_FROM_ARRIVAL -> time : sent) + length; renewal = none; sent = 0; length = 0 }
  :: d_step { time < until || fault == READ_WITHOUT_LEASE -> assert(HAS_ALL(state)) }
  /* Writes do not look at the lease: the fence alone protects them. */
  :: d_step { record == 0 && state < 3 -> record = state + 1; state = state | record }
  :: d_step { record != 0 && (isCopied || fault == ACKNOWLEDGE_ALONE) ->
       acknowledged = acknowledged | record; record = 0; isCopied = false }
  od
}

proctype b() {
  byte state;
  do
  :: d_step { record != 0 && !isCopied && (topologyAtB == A_OWNS || fault == NO_FENCE) ->
       copyAtB = copyAtB | record; isCopied = true }
  :: d_step { topologyAtB < agreed -> state = (topologyAtB == A_OWNS -> copyAtB : state); topologyAtB = agreed }
  :: d_step { topologyAtB == LIFTED -> agreed = A_EXPELLED }
  :: d_step { topologyAtB >= LIFTED -> assert(HAS_ALL(state)) }
  :: d_step { topologyAtB == A_EXPELLED -> state = state | 4; acknowledged = acknowledged | 4 }
  od
}

init {
  c_code { now.fault = atoi(getenv("FAULT")); };
  atomic { run clock(); run keeper(1); run keeper(2); run a(); run b() }
}
