// Takes the pictures in docs/images. Given a folder, it also puts every page there, at both sizes and in both themes.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startServer } from 'gatun/server';
import { chromium } from 'playwright-core';
import { findChromium } from '../support/chromium.js';
import { playTenants } from './tenants.js';

const SIZES = {
  desktop: { viewport: { width: 1360, height: 900 } },
  phone: { viewport: { width: 390, height: 820 }, hasTouch: true, isMobile: true },
};
const key = 'a-key-for-taking-the-pictures';
const logger = { info() {}, warn() {}, error: console.error };
const inDocs = (name) => new URL(`../../docs/images/${name}.png`, import.meta.url).pathname;
const [everyPageTo] = process.argv.slice(2);

const folder = mkdtempSync(join(tmpdir(), 'gatun-pictures-'));
const { gatun, links } = await playTenants(join(folder, 'gatun.db'), logger);
const server = await startServer(gatun, {
  port: 0,
  logger,
  keys: [{ name: 'on call', key, scope: 'admin' }],
});
const browser = await chromium.launch({ executablePath: findChromium() });

/** Signs in, and gives the function that takes the picture of a page. */
async function camera(size, colorScheme) {
  const page = await browser.newPage({ ...SIZES[size], colorScheme, locale: 'en-GB', timezoneId: 'UTC' });
  await page.goto(server.url);
  await page.getByLabel('API key').fill(key);
  await page.keyboard.press('Enter');
  await page.getByRole('navigation').waitFor();
  return async (name, path, isWhole) => {
    await page.goto(`${server.url}/#/${links[name]}`);
    await page.evaluate(() => new Promise(requestAnimationFrame));
    await page.locator('.loading').first().waitFor({ state: 'detached' });
    const overflow = await page.evaluate(
      () => document.documentElement.scrollWidth - document.documentElement.clientWidth,
    );
    if (overflow > 0) console.error(`The page "${name}" is ${overflow} px too wide for a ${size}.`);
    const height = Math.min(1800, await page.evaluate(() => document.documentElement.scrollHeight));
    const whole = { fullPage: true, clip: { x: 0, y: 0, width: page.viewportSize().width, height } };
    return page.screenshot({ path, ...(isWhole && whole) });
  };
}

async function sideBySide(pictures, path) {
  const page = await browser.newPage({ viewport: { width: 1202, height: 820 } });
  const images = pictures.map((picture) => `<img src="data:image/png;base64,${picture.toString('base64')}">`);
  await page.setContent(`<body style="margin: 0; display: flex; gap: 16px">${images.join('')}`);
  await page.screenshot({ path, omitBackground: true });
}

try {
  const [desktop, phone] = [await camera('desktop', 'light'), await camera('phone', 'dark')];
  await desktop('overview', inDocs('dashboard'));
  await desktop('provider', inDocs('groups'));
  await desktop('run', inDocs('run'), true);
  await sideBySide([await phone('overview'), await phone('address'), await phone('group')], inDocs('phone'));

  for (const size of everyPageTo ? Object.keys(SIZES) : [])
    for (const theme of ['light', 'dark']) {
      const take = await camera(size, theme);
      for (const name of Object.keys(links))
        await take(name, join(everyPageTo, `${name}-${size}-${theme}.png`), true);
    }
} finally {
  await browser.close();
  await server.close();
  await gatun.close({ timeout: 0 });
  rmSync(folder, { recursive: true });
}
