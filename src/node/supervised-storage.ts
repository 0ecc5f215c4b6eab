import { SlotmeshError } from '../base/errors.ts';
import { sleep, type World } from '../base/world.ts';
import type { Storage } from '../storage/contract.ts';

const reopenFirstMs = 500;
const reopenMaxMs = 8000;

export interface StorageSource {
  open(onFailure: (error: SlotmeshError) => void): Promise<Storage>;
  /** Makes the next `open` start an empty copy. */
  setAside(): Promise<void>;
}

interface Parts {
  readonly world: World;
  readonly source: StorageSource;
  /** Storage has failed. It is not opened again before this has settled. */
  onLost(): Promise<void>;
  /** It is open again, perhaps as an empty copy. */
  onBack(): void;
}

/** A node's storage, which is opened again after a failure, and set aside if it is damaged. */
export class SupervisedStorage {
  /** None while it is being opened. */
  storage: Storage | undefined;
  /** The last failure, until storage is back. */
  trouble: string | undefined;

  readonly #parts: Parts;
  #reopenMs = reopenFirstMs;
  #lastFailureMs = 0;
  #recovering: Promise<void> | undefined;
  #hasGivenUp = false;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  async open(): Promise<void> {
    const { source } = this.#parts;
    const onFailure = (error: SlotmeshError): void => {
      this.#recovering = this.#recover(error);
    };
    this.storage = await source.open(onFailure).catch(async (error: unknown) => {
      if (!(error instanceof SlotmeshError && error.code === 'DATA_DAMAGED')) throw error;
      await this.#setAside(error);
      return source.open(onFailure);
    });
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
    await Promise.allSettled([onLost(), failed?.close()]);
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

  /** A disk that is nearly full may open and fail again at once, and each return costs the cluster a catch-up. */
  async #waitToReopen(): Promise<void> {
    for (let leftMs = this.#reopenMs; leftMs > 0 && !this.#hasGivenUp; leftMs -= reopenFirstMs) {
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
