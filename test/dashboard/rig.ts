import { fileURLToPath } from 'node:url';
import { type BrowserContext, chromium, type Page } from 'playwright-core';
import type { TestContext } from 'vitest';
import { dashboardLink, type Holder } from '../../src/wire/pass.ts';
import { newToken } from '../../src/wire/token.ts';
import { Cluster } from '../cluster/harness/cluster.ts';
import { programOrSkip } from '../gateway/rig.ts';

const app = fileURLToPath(new URL('app.ts', import.meta.url));

/** One browser with one page, and three nodes, of which `a` serves HTTP. Starting them is most of what a test would cost. */
export class Rig {
  readonly cluster = new Cluster();
  /** The page's uncaught errors, breaches of its policy, and requests that leave this machine. */
  readonly problems: string[] = [];
  url = '';
  browser!: BrowserContext;
  page!: Page;
  #starting: Promise<unknown> | undefined;

  async start(context: TestContext): Promise<void> {
    const executablePath = programOrSkip('chromium', context);
    this.#starting ??= Promise.all([this.#found(), this.#launch(executablePath)]);
    await this.#starting;
  }

  async close(): Promise<void> {
    await Promise.all([this.browser?.browser()?.close(), this.cluster.close()]);
  }

  /** Starts a new session, and goes to a place such as `view=state`. */
  async open(place = '', holder: Holder = newToken(this.cluster.secret), url = this.url): Promise<void> {
    await this.page.goto(dashboardLink(url, holder));
    const isSignedIn = (id: string) => Object.values(localStorage).some((pass) => pass.startsWith(id));
    await this.page.waitForFunction(isSignedIn, holder.label);
    await this.page.goto(`${url}/#${place}`);
    await this.page.getByRole('main').waitFor();
  }

  card(name: string) {
    return this.page.getByRole('region', { name, exact: true });
  }

  /** As when the tab comes back into view. Spares a test the wait for the next reading. */
  readAgain(): Promise<boolean> {
    return this.page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));
  }

  /** Reaches an element with Tab alone. */
  async tabTo(target: ReturnType<Page['locator']>): Promise<void> {
    const element = await target.elementHandle();
    for (let presses = 0; !(await element.evaluate((it) => it === document.activeElement)); presses++) {
      if (presses === 60) throw new Error(`Tab does not reach ${target}`);
      await this.page.keyboard.press('Tab');
    }
  }

  /** The text that is cut off, lies beyond the window or its card, or is squeezed, on a phone or on a laptop. */
  async unreadable(): Promise<string[]> {
    return [...(await this.#unreadableAt(390)), ...(await this.#unreadableAt(1280))];
  }

  async #unreadableAt(width: number): Promise<string[]> {
    await this.page.setViewportSize({ width, height: 720 });
    return this.page.evaluate(() =>
      [...document.querySelectorAll('main :is(.scroll td, dd, pre, summary, input, select, button, .key), nav a')]
        .filter((element) => {
          const { right, width } = element.getBoundingClientRect();
          const text = new Range();
          text.selectNodeContents(element);
          const edge = Math.min(innerWidth, element.closest('.card')?.getBoundingClientRect().right ?? innerWidth);
          const overflows = element.tagName !== 'INPUT' && element.scrollWidth > Math.ceil(width) + 1;
          return right > edge || overflows || (width < 100 && text.getBoundingClientRect().height > 80);
        })
        .map((element) => element.outerHTML),
    );
  }

  async #found(): Promise<void> {
    const http = `127.0.0.1:${await this.cluster.freePort()}`;
    // With one copy, a single death leaves slots without an owner while the others still serve.
    const flags = ['--slots', 64, '--copies', 1, '--durability', 'memory'];
    this.url = `http://${http}`;
    await this.cluster.found(['a', 'b', 'c'], { app, flags }, { a: { flags: [...flags, '--http', http] } });
  }

  async #launch(executablePath: string): Promise<void> {
    const browser = await chromium.launch({ executablePath, args: ['--disable-gpu'] });
    this.browser = await browser.newContext({ ignoreHTTPSErrors: true });
    // The page reads, and takes an answer for late, four times as soon as it would.
    await this.browser.addInitScript(() => {
      const after = setTimeout;
      window.setTimeout = (act, ms) => after(act, ms >= 500 ? ms / 4 : ms);
    });
    this.page = await this.browser.newPage();
    this.page.on('pageerror', (error) => this.problems.push(error.message));
    this.page.on('console', (line) => /Security Policy|Trusted/.test(line.text()) && this.problems.push(line.text()));
    this.page.on('request', (it) => new URL(it.url()).hostname === '127.0.0.1' || this.problems.push(it.url()));
  }
}
