import { chromium } from 'playwright-core';
import { findTool } from './system-tools.js';

/** Starts the system's Chromium, headless and off the network. The suite calls `needs('chromium')`, and closes it. */
export function launchBrowser({ hasBackForwardCache = false } = {}) {
  return chromium.launch({
    executablePath: findTool('chromium'),
    ignoreDefaultArgs: hasBackForwardCache ? ['--disable-back-forward-cache'] : [],
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'],
  });
}
