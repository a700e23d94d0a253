import { chromium } from 'playwright-core';
import { findTool } from './system-tools.js';

/** Starts the system's Chromium, headless and off the network. The suite calls `needs('chromium')`, and closes it. */
export function launchBrowser() {
  return chromium.launch({
    executablePath: findTool('chromium'),
    args: ['--disable-gpu', '--disable-quic', '--disable-background-networking', '--disable-component-update'],
  });
}
