import { SlotmeshError } from '../base/errors.ts';
import { sleep, type World } from '../base/world.ts';
import type { Storage } from '../storage/contract.ts';
import type { Disk } from '../storage/disk.ts';
import type { DiskWatch } from './health/disk-watch.ts';

const reopenFirstMs = 500;
const reopenMaxMs = 8000;

export interface StorageSource {
  /** Storage must reach its disk, if it has one, through `watched`. */
  open(onFailure: (error: SlotmeshError) => void, watched: (disk: Disk) => Disk): Promise<Storage>;
  /** Makes the next `open` start an empty copy. */
  setAside(): Promise<void>;
  /** Removes what was set aside without having had a purge of this epoch. */
  purgeAside?(epoch: number): Promise<void>;
}

interface Parts {
  readonly world: World;
  readonly source: StorageSource;
  readonly watch: DiskWatch;
  /** Storage has failed. It is not opened again before this has settled. */
  onLost(): Promise<void>;
  /** It is open again, perhaps as an empty copy. */
  onBack(): void;
}

/** A node's storage, which is opened again after a failure or a hang, and set aside if it is damaged. */
export class SupervisedStorage {
  /** None while it is being opened. */
  storage: Storage | undefined;
  /** The last failure, until storage is back. */
  trouble: string | undefined;

  readonly #parts: Parts;
  #reopenMs = reopenFirstMs;
  #lastFailureMs = 0;
  #recovering: Promise<void> | undefined;
  #isLettingGo = false;
  #hasGivenUp = false;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async open(): Promise<void> {
    const { source, watch } = this.#parts;
    const open = (): Promise<Storage> =>
      source.open(
        (error) => this.fail(error),
        (disk) => watch.watched(disk),
      );
    this.storage = await open().catch(async (error: unknown) => {
      if (!(error instanceof SlotmeshError && error.code === 'DATA_DAMAGED')) throw error;
      await this.#setAside(error);
      return open();
    });
  }

  /** Storage that was given up as hung may yet fail as it closes, which changes nothing. */
  fail(failure: SlotmeshError): void {
    if (!this.#isLettingGo) this.#recovering = this.#recover(failure);
  }

  /** From now on a failure is final. */
  giveUp(): void {
    this.#hasGivenUp = true;
  }

  async close(): Promise<void> {
    this.giveUp();
    await this.#recovering;
    await this.storage?.close();
  }

  async #recover(failure: SlotmeshError): Promise<void> {
    const { world, onLost, onBack } = this.#parts;
    const failed = this.storage;
    this.storage = undefined;
    this.trouble = failure.message;
    if (world.clock.now() - this.#lastFailureMs > 4 * reopenMaxMs) this.#reopenMs = reopenFirstMs;
    this.#lastFailureMs = world.clock.now();
    world.log.error({ code: failure.code }, `${failure.message}; this node has stopped serving`);
    this.#isLettingGo = true;
    await Promise.allSettled([onLost(), failed?.close()]);
    this.#isLettingGo = false;
    let isDamaged = failure.code === 'DATA_DAMAGED';
    while (!this.#hasGivenUp) {
      try {
        if (isDamaged) await this.#setAside(failure);
        else await this.#waitToReopen();
        isDamaged = false;
        await this.open();
        this.trouble = undefined;
        if (!this.#hasGivenUp) onBack();
        return;
      } catch (error) {
        if (!(error instanceof SlotmeshError)) throw error;
        this.trouble = error.message;
        world.log.error({ code: error.code }, `${error.message}; trying again`);
        if (isDamaged) await this.#waitToReopen();
      }
    }
  }

  /** A disk that is nearly full, or takes seconds to sync, may open and fail again at once, and each return costs the cluster a catch-up. */
  async #waitToReopen(): Promise<void> {
    for (let leftMs = this.#reopenMs; leftMs > 0 && !this.#hasGivenUp; leftMs -= reopenFirstMs) {
      await sleep(this.#parts.world.clock, reopenFirstMs);
    }
    while (this.#parts.watch.condition === 'hung' && !this.#hasGivenUp) {
      await sleep(this.#parts.world.clock, reopenFirstMs);
    }
    this.#reopenMs = Math.min(2 * this.#reopenMs, reopenMaxMs);
  }

  #setAside({ code, message }: SlotmeshError): Promise<void> {
    const text = `${message}; the data is set aside, and this node's slots will be copied from other nodes`;
    this.#parts.world.log.error({ code }, text);
    return this.#parts.source.setAside();
  }
}
