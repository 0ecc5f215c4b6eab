// Calls a webhook when a device has been silent for too long, and tries again while the webhook is down.
import { type App, defineApp, event, unit } from 'slotmesh';

export const Heartbeat = event<{ device: string }>('heartbeat', { key: 'device' });
// Under a key of its own, so that a device's heartbeats do not wait while its alert is tried again.
const Silent = event<{ device: string; lastHeard: Date }>('silent', { key: ({ device }) => `alert/${device}` });

export function deviceAlerts({ webhook, silenceMs }: { webhook: string; silenceMs: number }): App {
  const watchdog = unit('watchdog').on(Heartbeat, ({ device }, ctx) => {
    ctx.timer('silence', silenceMs, Silent, { device, lastHeard: new Date(ctx.now) });
  });

  const notify = unit('notify', { attempts: 20, timeoutMs: 10_000 }).on(Silent, async (alert, { id, signal }) => {
    // A call may be repeated. The id is the same each time, so the receiver can tell.
    const headers = { 'Content-Type': 'application/json', 'Idempotency-Key': id };
    const response = await fetch(webhook, { method: 'POST', headers, body: JSON.stringify(alert), signal });
    await response.body?.cancel();
    if (!response.ok) throw new Error(`the webhook answered ${response.status}`);
  });

  return defineApp({ units: [watchdog, notify] });
}
