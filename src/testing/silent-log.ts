import type { Logger } from '../contract/contract.js';

const ignore = (): void => undefined;

export const silentLog: Logger = {
  debug: ignore,
  info: ignore,
  warn: ignore,
  error: ignore,
  child: () => silentLog,
};
